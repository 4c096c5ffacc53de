"""Submit stages to Slurm through submitit.

Jobs are submitted with `--no-requeue`, and the scheduler submits a preempted or timed-out stage again. That
works under every PreemptMode, and each attempt starts without the previous attempt's partial outputs.
"""

import re
import shutil
import signal
import subprocess
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import submitit
from submitit.core.utils import FailedJobError

from pipeline.errors import InputError
from pipeline.paths import PARAMS_FILE, STATE_DIRECTORY
from pipeline.project.execution_options import SlurmOptions
from pipeline.runtime import RuntimeConfig

from .local import get_thread_environment
from .slurm_environment import create_client_environment, get_cluster, isolate_sbatch
from .tasks import Outcome, ProcessJob, Resources, Task

SLURM_DIRECTORY = STATE_DIRECTORY / "slurm"
JOB_NAME_PREFIX = "kgvqa:"
POLL_SECONDS = 10
CHECKPOINT_SECONDS = 120  # Slurm sends SIGUSR2 this long before the time limit
RESULT_TIMEOUT_SECONDS = 120  # a network file system may list a new file this late
ENDED_JOB_PATTERN = re.compile("Invalid job id|already completing or completed")  # errors of scancel
NODE_FAILURE_STATES = {"NODE_FAIL", "BOOT_FAIL"}
FAILED_STATES = {"FAILED", "OUT_OF_MEMORY", "DEADLINE"}
FINAL_STATES = {*NODE_FAILURE_STATES, *FAILED_STATES, "COMPLETED", "CANCELLED", "PREEMPTED", "TIMEOUT"}


class QueueEntry(NamedTuple):
    state: str
    name: str
    working_directory: str


def run_task(task: Task, environment: Mapping[str, str]) -> tuple[Outcome, int | None]:
    """Run `task` on a compute node. Return its outcome, and the first signal that Slurm sent, if any."""
    received_signals: list[int] = []
    # Some clusters signal every process of a job. The stage inherits SIG_IGN, and gets SIGTERM instead.
    signal.signal(signal.SIGUSR2, signal.SIG_IGN)
    job = ProcessJob(task, environment)

    def terminate_stage(signal_number: int, frame: Any) -> None:
        received_signals.append(signal_number)
        job.terminate()

    for signal_number in (signal.SIGTERM, signal.SIGUSR2):
        signal.signal(signal_number, terminate_stage)
    exit_code = job.process.wait()
    job.kill()
    return Outcome.from_exit_code(exit_code), next(iter(received_signals), None)


def classify_outcome(task: Task, outcome: Outcome, state: str | None, signal_number: int | None) -> Outcome:
    """Combine the result of `run_task` with the job's final `state`, and decide whether to requeue."""
    if not outcome.error:
        return outcome
    if state == "CANCELLED":
        return Outcome("was cancelled")
    if state in NODE_FAILURE_STATES:
        return Outcome("ended because its node failed", should_requeue=True)
    if state == "TIMEOUT" or (signal_number == signal.SIGUSR2 and state != "PREEMPTED"):
        if task.resources == Resources.TRAINING:
            return Outcome("reached its time limit", should_requeue=True)
        return Outcome("reached its time limit, and this stage writes no checkpoint. Raise --time")
    if state == "PREEMPTED" or signal_number == signal.SIGTERM:
        return Outcome("was preempted", should_requeue=True)
    return Outcome(
        f"ended in state {state}: {outcome.error}" if state in FAILED_STATES else f"ended: {outcome.error}"
    )


class SlurmQueue:
    """The user's jobs, from `squeue`. submitit's own status needs `sacct`, which not every cluster has."""

    def __init__(self, cluster: str | None) -> None:
        self.cluster_options = [f"--clusters={cluster}"] if cluster else []
        self.entries: dict[str, QueueEntry] = {}
        self.updated_at = float("-inf")

    def update_entries(self) -> None:
        """Raise CalledProcessError, and keep the previous entries, if the controller does not respond."""
        self.updated_at = time.monotonic()
        output = self._run_command(
            "squeue", "--me", "--all", "--states=all", "--noheader", "--format=%i\t%T\t%j\t%Z"
        )
        rows = (line.split("\t", 3) for line in output.splitlines())
        self.entries = {row[0]: QueueEntry(*row[1:]) for row in rows if len(row) == 4}

    def get_state(self, job_id: str) -> str | None:
        """Return None if Slurm has purged the job, which it does some minutes after the job ends."""
        if time.monotonic() - self.updated_at >= POLL_SECONDS:
            try:
                self.update_entries()
            except subprocess.CalledProcessError as error:
                print(f"squeue failed, and will be retried: {error.stderr.strip()}", flush=True)
        return self.entries[job_id].state if job_id in self.entries else None

    def cancel_job(self, job_id: str) -> bool:
        """Return whether Slurm accepted the request, or has no such job."""
        try:
            self._run_command("scancel", job_id)
        except subprocess.CalledProcessError as error:
            if not ENDED_JOB_PATTERN.search(error.stderr):
                print(f"scancel {job_id} failed: {error.stderr.strip()}", flush=True)
                return False
        return True

    def _run_command(self, name: str, *arguments: str) -> str:
        return subprocess.run(
            [name, *self.cluster_options, *arguments],
            env=create_client_environment(),
            capture_output=True,
            check=True,
            text=True,
            errors="replace",
        ).stdout


class SlurmJob:
    def __init__(self, task: Task, job: submitit.Job[tuple[Outcome, int | None]], queue: SlurmQueue) -> None:
        self.task, self.job, self.queue = task, job, queue
        self.description = f"Slurm job {job.job_id}"
        self.ended_at: float | None = None
        self.is_finished = self.is_cancelled = False

    def poll(self) -> Outcome | None:
        if self.is_finished:
            return Outcome(f"{self.description} was cancelled")
        state = self.queue.get_state(self.job.job_id)
        if state and state not in FINAL_STATES:
            self.ended_at = None
            return None
        self.ended_at = self.ended_at or time.monotonic()
        has_result = self.job.paths.result_pickle.exists()
        expects_result = state in ("COMPLETED", None) and not has_result
        if expects_result and time.monotonic() - self.ended_at < RESULT_TIMEOUT_SECONDS:
            return None
        if state is None and not has_result and not self.is_cancelled:
            # The job may still be running. Cancel it, and wait for another timeout, which exceeds KillWait.
            self.terminate()
            self.ended_at = None
            return None
        self.is_finished = True
        outcome, signal_number = Outcome(f"no result; see {self.job.paths.stdout}"), None
        if has_result and not self.job.exception():
            outcome, signal_number = self.job.result()
        outcome = classify_outcome(self.task, outcome, state, signal_number)
        return replace(outcome, error=outcome.error and f"{self.description} {outcome.error}")

    def terminate(self) -> None:
        self.is_cancelled = self.queue.cancel_job(self.job.job_id)

    def kill(self) -> None:
        """Stop waiting for the job. Slurm kills it at most KillWait seconds after `scancel`."""
        self.terminate()
        self.is_finished = True


class SlurmExecutor:
    """Submit at most `jobs` stages at a time, or any number if it is None.

    Raises:
        InputError: If Slurm is unavailable, or still has jobs of an earlier run in `project_directory`.
    """

    def __init__(
        self, jobs: int | None, options: SlurmOptions, runtime: RuntimeConfig, project_directory: Path
    ) -> None:
        self.job_limit, self.options, self.runtime = jobs, options, runtime
        self.queue = SlurmQueue(get_cluster(options.sbatch))
        self.jobs: list[SlurmJob] = []
        # Slurm may reuse a job id, which names submitit's result file.
        self.directory = project_directory / SLURM_DIRECTORY / time.strftime("%Y-%m-%d-%H%M%S")
        if not all(map(shutil.which, ("sbatch", "srun", "squeue", "scancel"))):
            raise InputError("--executor slurm needs sbatch, srun, squeue and scancel. Use a login node.")
        if runtime.device not in ("auto", "cpu"):
            raise InputError(
                f"{PARAMS_FILE}: runtime.device is {runtime.device}, but Slurm assigns the GPUs. Use auto."
            )
        if runtime.accelerate_config and options.gpus is None:
            raise InputError("runtime.accelerate_config is set. Give its number of GPUs with --gpus.")
        self._validate_no_earlier_jobs(project_directory)

    def _validate_no_earlier_jobs(self, project_directory: Path) -> None:
        try:
            self.queue.update_entries()
        except subprocess.CalledProcessError as error:
            raise InputError(f"squeue failed: {error.stderr.strip()}") from error
        if job_ids := [
            job_id
            for job_id, (state, name, directory) in self.queue.entries.items()
            if state not in FINAL_STATES
            and name.startswith(JOB_NAME_PREFIX)
            and Path(directory) == project_directory
        ]:
            raise InputError(
                "Jobs of an earlier run could still write to this project. Stop them, and then run this "
                f"command again: scancel {' '.join([*self.queue.cluster_options, *job_ids])}"
            )

    def has_capacity(self, task: Task) -> bool:
        return not self.job_limit or sum(not job.is_finished for job in self.jobs) < self.job_limit

    def start_job(self, task: Task) -> SlurmJob:
        name = JOB_NAME_PREFIX + task.name
        sbatch_options: dict[str, str | int] = {"cpus-per-task": self.options.cpus, "no-requeue": True}
        if gpu_count := self._count_gpus(task):
            sbatch_options["gpus-per-node"] = gpu_count
        sbatch_options |= self.options.sbatch
        executor = submitit.SlurmExecutor(self.directory)
        executor.update_parameters(
            job_name=name,
            time=None,  # the partition's default, instead of submitit's 5 minutes
            wckey=None,
            signal_delay_s=CHECKPOINT_SECONDS,
            stderr_to_stdout=True,
            srun_args=[f"--cpus-per-task={self.options.cpus}"],  # Slurm 22.05 does not inherit it
            additional_parameters=sbatch_options,
        )
        environment = get_thread_environment(task, self.options.cpus, self.runtime)
        try:
            with isolate_sbatch(sbatch_options):
                job = executor.submit(run_task, task, environment)
        except FailedJobError as error:
            raise InputError(str(error).strip()) from error
        self.queue.entries[job.job_id] = QueueEntry("PENDING", name, str(task.project_directory))
        self.jobs.append(SlurmJob(task, job, self.queue))
        return self.jobs[-1]

    def _count_gpus(self, task: Task) -> int:
        if not task.resources.uses_device or self.runtime.device == "cpu" or self.options.gpus == 0:
            return 0
        return (self.options.gpus or self.runtime.processes) if task.resources == Resources.TRAINING else 1
