"""Start each stage when its dependencies are complete, and commit its result to DVC."""

import signal
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from pydantic import ValidationError

from pipeline.errors import InputError
from pipeline.paths import PARAMS_FILE
from pipeline.project.execution_options import ExecutionOptions
from pipeline.project.settings import read_params
from pipeline.project.signals import record_signals
from pipeline.runtime import RuntimeConfig

from .dvc_pipeline import (
    DvcStage,
    collect_upstream_stages,
    commit_stage,
    convert_dvc_errors,
    create_task,
    lock_repository,
    open_repository,
    restore_stage,
    write_lock_entries,
)
from .local import LocalExecutor
from .logs import LogFollower, print_line
from .tasks import Executor, Job, Outcome, Resources, Task

POLL_SECONDS = 0.1
MAX_REQUEUES = 20  # for each stage; a time limit shorter than its start-up would otherwise never end


def run_pipeline(targets: Sequence[str], options: ExecutionOptions) -> None:
    """Reproduce `targets`, or all of dvc.yaml, in the working directory.

    Raises:
        InputError: If a stage fails. Every stage that does not depend on it is completed first.
        SystemExit: After SIGINT, SIGTERM or SIGHUP, once every job has ended.
    """
    with open_repository() as repository, lock_repository(repository):
        runtime = _read_runtime()
        local_executor = LocalExecutor(1 if options.slurm else options.jobs, runtime)
        executor: Executor = local_executor
        if options.slurm:
            from .slurm import SlurmExecutor

            executor = SlurmExecutor(options.jobs, options.slurm, runtime, Path(repository.root_dir))
        scheduler = Scheduler(collect_upstream_stages(repository, targets), local_executor, executor)
        with record_signals() as signal_numbers:
            scheduler.run_stages(signal_numbers)
    if signal_numbers:
        print_line("Interrupted. `kgvqa run` or `dvc repro` continues from here.")
        raise SystemExit(128 + signal_numbers[0])
    print_line(scheduler.format_summary())
    if scheduler.errors:
        raise InputError("\n".join(scheduler.errors))


def _read_runtime() -> RuntimeConfig:
    try:
        return RuntimeConfig.model_validate(read_params(PARAMS_FILE).get("runtime") or {})
    except ValidationError:
        return RuntimeConfig()  # `check` reports the error before any stage needs a device


@dataclass
class StageRun:
    """A changed stage. `log` is None until its first job starts."""

    task: Task
    log: LogFollower | None = None
    started_at: float = 0
    requeue_count: int = 0


class Scheduler:
    """Run the stages of a locked DVC repository.

    Args:
        upstream_stages: The direct dependencies of each stage, in topological order.
        light_executor: The executor of light stages.
        executor: The executor of all other stages.
    """

    def __init__(
        self, upstream_stages: dict[DvcStage, set[DvcStage]], light_executor: Executor, executor: Executor
    ) -> None:
        self.upstream_stages, self.light_executor, self.executor = upstream_stages, light_executor, executor
        self.pending = list(upstream_stages)
        self.runs: dict[DvcStage, StageRun] = {}
        self.jobs: dict[DvcStage, Job] = {}
        self.completed: set[DvcStage] = set()
        self.unwritten: list[DvcStage] = []  # committed, but not yet in dvc.lock
        self.errors: list[str] = []
        self.executed_count = self.restored_count = 0

    def run_stages(self, signal_numbers: Sequence[int]) -> None:
        """Run until no stage can start, or `signal_numbers` is not empty. A later SIGINT kills jobs."""
        try:
            while not signal_numbers:
                self._start_ready_stages(signal_numbers)
                if not self.jobs:
                    break
                time.sleep(POLL_SECONDS)
                self._poll_jobs()
        finally:
            for job in self.jobs.values():
                job.terminate()
            try:
                self._wait_for_jobs(signal_numbers)
            finally:
                self._write_lock_file()

    def format_summary(self) -> str:
        counts = {
            "ran": self.executed_count,
            "restored from the run cache": self.restored_count,
            "unchanged": len(self.completed) - self.executed_count - self.restored_count,
            "failed": len(self.errors),
            "not started": len(self.pending),
        }
        return f"Stages: {', '.join(f'{count} {label}' for label, count in counts.items() if count)}."

    def _start_ready_stages(self, signal_numbers: Sequence[int]) -> None:
        for stage in list(self.pending):
            if not signal_numbers and self.upstream_stages[stage] <= self.completed:
                try:
                    with convert_dvc_errors():
                        is_started = self._try_start_stage(stage)
                except InputError as error:
                    is_started = True
                    self._record_failure(stage, str(error))
                if is_started:
                    self.pending.remove(stage)

    def _try_start_stage(self, stage: DvcStage) -> bool:
        """Skip, restore or start `stage`. Return False if it must wait for capacity."""
        if stage not in self.runs:
            if stage.frozen or not stage.cmd:  # DVC only verifies the outputs of such a stage
                if stage.reproduce():
                    self.unwritten.append(stage)
                self.completed.add(stage)
                return True
            if not stage.changed():
                self.completed.add(stage)
                return True
            self.runs[stage] = StageRun(create_task(stage))
        run = self.runs[stage]
        executor = self.light_executor if run.task.resources == Resources.LIGHT else self.executor
        if not executor.has_capacity(run.task):
            return False
        stage.remove_outs()
        if run.requeue_count or not restore_stage(stage):
            if not run.log:
                run.log, run.started_at = LogFollower(run.task), time.monotonic()
            job = self.jobs[stage] = executor.start_job(run.task)
            print_line(f"Running stage '{run.task.name}': {job.description or run.task.command}")
        else:
            self._complete_stage(stage)
            self.restored_count += 1
            print_line(f"Restored stage '{run.task.name}' from the run cache")
        return True

    def _poll_jobs(self, is_stopping: bool = False) -> None:
        for stage, job in list(self.jobs.items()):
            run, outcome = self.runs[stage], job.poll()
            if outcome:
                del self.jobs[stage]
            if run.log:
                run.log.print_new_lines(is_final=outcome is not None)
            if outcome and not (outcome.error and is_stopping):
                self._handle_outcome(stage, run, outcome)

    def _handle_outcome(self, stage: DvcStage, run: StageRun, outcome: Outcome) -> None:
        if outcome.should_requeue and run.requeue_count < MAX_REQUEUES:
            run.requeue_count += 1
            self.pending.insert(0, stage)
            print_line(f"Requeuing stage '{run.task.name}': {outcome.error}")
        elif outcome.error:
            suffix = f", after {MAX_REQUEUES} requeues" if outcome.should_requeue else ""
            self._record_failure(stage, outcome.error + suffix)
        else:
            try:
                with convert_dvc_errors():
                    self._complete_stage(stage)
            except InputError as error:
                self._record_failure(stage, str(error))
                return
            self.executed_count += 1
            duration = timedelta(seconds=round(time.monotonic() - run.started_at))
            print_line(f"Finished stage '{run.task.name}' in {duration}")
            # If this process is killed, the run cache restores the light stages that dvc.lock lacks.
            if run.task.resources != Resources.LIGHT:
                self._write_lock_file()

    def _complete_stage(self, stage: DvcStage) -> None:
        commit_stage(stage)
        self.completed.add(stage)
        self.unwritten.append(stage)

    def _record_failure(self, stage: DvcStage, error: str) -> None:
        message = f"Stage '{stage.addressing}' failed: {error.rstrip('.')}."
        print_line(message)
        if (run := self.runs.get(stage)) and run.log and run.log.last_lines:
            heading = f"{message} The end of its log, {run.task.log_file}:"
            message = "\n    ".join([heading, *run.log.last_lines])
        self.errors.append(message)

    def _wait_for_jobs(self, signal_numbers: Sequence[int]) -> None:
        if self.jobs:
            print_line("Stopping. Training stages write a checkpoint first; press Ctrl-C to kill them.")
        while self.jobs:
            if signal.SIGINT in signal_numbers[1:]:
                for job in self.jobs.values():
                    job.kill()
            time.sleep(POLL_SECONDS)
            self._poll_jobs(is_stopping=True)

    def _write_lock_file(self) -> None:
        write_lock_entries(self.unwritten)
        self.unwritten.clear()
