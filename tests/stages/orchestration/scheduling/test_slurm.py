"""Slurm's commands are replaced by scripts that run submitit's batch file on this machine."""

import os
import signal

import pytest

from pipeline.errors import InputError
from pipeline.project.execution_options import ExecutionOptions, SlurmOptions
from pipeline.runtime import RuntimeConfig
from stages.orchestration.scheduling import slurm
from stages.orchestration.scheduling.scheduler import run_pipeline
from stages.orchestration.scheduling.tasks import Outcome, Resources, Task
from tests.projects import ROOT

# Like the real commands, squeue and scancel miss a job if a variable filters it, or on another cluster.
SELECT_JOBS = """
    cluster=$SLURM_CLUSTERS; [[ $1 == --clusters=* ]] && cluster=${1#*=} && shift
    [[ $cluster == "$(cat cluster)" && -z $SQUEUE_PARTITION$SCANCEL_PARTITION ]] || exit 0
"""
SCRIPTS = {
    "sbatch": """
        id=$(($(ls queue | wc -l) + 1)); cp "$1" "job-$id.sh"; echo RUNNING > "queue/$id"
        echo ${!SBATCH_@} > variables
        echo "${SBATCH_CLUSTERS:-${SLURM_CLUSTERS:-$(sed -n 's/^#SBATCH --clusters=//p' "$1")}}" > cluster
        (test -e hold && exit; SLURM_JOB_ID=$id bash job-$id.sh; echo COMPLETED > queue/$id) > $id.out 2>&1 &
        echo "Submitted batch job $id"
    """,
    "srun": 'while [[ $1 == -* ]]; do [[ $1 == --output ]] && shift; shift; done; exec "$@"',
    "squeue": SELECT_JOBS
    + r'for id in $(ls queue); do printf "%s\t%s\tkgvqa:a\t%s\n" $id "$(cat queue/$id)" "$PWD"; done',
    "scancel": SELECT_JOBS + 'echo CANCELLED > "queue/$1"',
}


@pytest.fixture
def mock_slurm(tmp_path, monkeypatch):
    for name in ("bin", "queue"):
        (tmp_path / name).mkdir()
    (tmp_path / "cluster").touch()
    for name, script in SCRIPTS.items():
        (tmp_path / "bin" / name).write_text(f"#!/usr/bin/env bash\n{script}\n")
        (tmp_path / "bin" / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setattr(slurm, "POLL_SECONDS", 0.2)
    monkeypatch.chdir(tmp_path)


def test_timed_out_training_resumes_in_new_job(mock_slurm, create_pipeline, capsys):
    command = (
        "if test -e checkpoint; then test ! -e b.txt && cp checkpoint b.txt; else touch b.txt; "
        "trap 'echo 7 > checkpoint; exit 143' TERM; while kill -USR2 $PPID $$; do sleep 0.2; done; fi"
    )
    project = create_pipeline({"b": "training"}, a=["cp input.txt a.txt"], b=[command, "a"])
    (project / "checkpoint").write_text("an earlier result, which the second attempt must not restore")
    run_pipeline([], ExecutionOptions(jobs=1))
    (project / "checkpoint").unlink()
    (project / "input.txt").write_text("second")
    run_pipeline([], ExecutionOptions(slurm=SlurmOptions(gpus=2, sbatch={"partition": "gpu"})))
    assert (project / "b.txt").read_text() == "7\n"
    assert "Requeuing stage 'b': Slurm job 1 reached its time limit" in capsys.readouterr().out
    assert sorted(path.name for path in (project / "queue").iterdir()) == ["1", "2"]  # none for stage a
    expected_lines = {f"#SBATCH --{option}" for option in ("partition=gpu", "gpus-per-node=2", "no-requeue")}
    assert expected_lines <= set((project / "job-2.sh").read_text().splitlines())


@pytest.mark.parametrize(
    ("state", "signal_number", "resources", "should_requeue", "message"),
    [
        ("PREEMPTED", None, "gpu", True, "preempted"),
        ("NODE_FAIL", None, "training", True, "node failed"),
        ("COMPLETED", signal.SIGTERM, "training", True, "preempted"),  # it exited within GraceTime
        ("TIMEOUT", signal.SIGTERM, "training", True, "time limit"),
        ("COMPLETED", signal.SIGUSR2, "cpu", False, "Raise --time"),
        ("CANCELLED", signal.SIGTERM, "training", False, "cancelled"),
        ("OUT_OF_MEMORY", None, "training", False, "OUT_OF_MEMORY"),
        ("COMPLETED", None, "training", False, "exit code 1"),
    ],
)
def test_only_interrupted_job_is_requeued(state, signal_number, resources, should_requeue, message):
    task = Task("a", "", None, None, None, Resources(resources))
    outcome = slurm.classify_outcome(task, Outcome.from_exit_code(1), state, signal_number)
    assert outcome.should_requeue == should_requeue
    assert message in outcome.error


def test_jobs_of_earlier_run_are_reported(mock_slurm, tmp_path):
    for job_id, state in [("4", "FAILED"), ("5", "PENDING")]:
        (tmp_path / "queue" / job_id).write_text(state)
    with pytest.raises(InputError, match=r"scancel 5$"):
        slurm.SlurmExecutor(None, SlurmOptions(), RuntimeConfig(), tmp_path)


def test_rejected_submission_reports_sbatch_error(mock_slurm, create_pipeline):
    project = create_pipeline({"a": "gpu"}, a=["touch a.txt"])
    (project / "bin/sbatch").write_text("#!/bin/sh\necho 'invalid partition' >&2; exit 1")
    with pytest.raises(InputError, match="'a' failed: invalid partition"):
        run_pipeline([], ExecutionOptions(slurm=SlurmOptions()))


@pytest.fixture
def submit_job(mock_slurm, tmp_path, monkeypatch):
    """Return a function that submits a job which stays RUNNING until it is cancelled. No timeout applies."""

    def submit_with_options(**sbatch_options):
        executor = slurm.SlurmExecutor(None, SlurmOptions(sbatch=sbatch_options), RuntimeConfig(), tmp_path)
        return executor.start_job(Task("a", "", tmp_path, tmp_path, tmp_path / "log", Resources.TRAINING))

    (tmp_path / "hold").touch()
    monkeypatch.setattr(slurm, "POLL_SECONDS", 0)
    monkeypatch.setattr(slurm, "RESULT_TIMEOUT_SECONDS", 0)
    return submit_with_options


@pytest.mark.parametrize(
    ("options", "expected_suffixes"),
    [
        ({}, "ACCOUNT MEM_PER_CPU PARTITION TIMELIMIT"),
        ({"partition": "gpu", "time": "60", "mem": "8G"}, "ACCOUNT"),
    ],
)
def test_sbatch_variables_are_only_defaults(submit_job, tmp_path, monkeypatch, options, expected_suffixes):
    for suffix in (
        "ACCOUNT",
        "GRES",
        "JOB_NAME",
        "MEM_PER_CPU",
        "PARTITION",
        "REQUEUE",
        "SIGNAL",
        "TIMELIMIT",
    ):
        monkeypatch.setenv(f"SBATCH_{suffix}", "1")
    submit_job(**options)
    assert (tmp_path / "variables").read_text().replace("SBATCH_", "").strip() == expected_suffixes


@pytest.mark.parametrize("options", [{}, {"clusters": "west"}], ids=["local", "clusters_option"])
@pytest.mark.parametrize(
    "variable", ["SQUEUE_PARTITION", "SCANCEL_PARTITION", "SLURM_CLUSTERS", "SBATCH_CLUSTERS"]
)
def test_variable_does_not_hide_job(submit_job, monkeypatch, variable, options):
    monkeypatch.setenv(variable, "east")
    job = submit_job(**options)
    assert [job.poll() for _ in range(3)] == [None] * 3
    with pytest.raises(InputError, match=r"earlier run.*scancel.* 1$"):
        submit_job(**options)
    job.terminate()
    assert job.poll() == Outcome("Slurm job 1 was cancelled")


def test_several_clusters_are_rejected(submit_job):
    with pytest.raises(InputError, match=r"'east,west'.*Name one cluster"):
        submit_job(clusters="east,west")


@pytest.mark.parametrize(
    "scancel_script", ["touch cancelled", "touch cancelled; echo 'Invalid job id specified' >&2; exit 1"]
)
def test_unlisted_job_fails_only_after_scancel_succeeds(submit_job, tmp_path, scancel_script):
    job = submit_job()
    (tmp_path / "bin/squeue").write_text("#!/bin/sh\n")
    (tmp_path / "bin/scancel").write_text("#!/bin/sh\necho 'Unable to contact slurm controller' >&2; exit 1")
    assert [job.poll() for _ in range(3)] == [None] * 3
    (tmp_path / "bin/scancel").write_text(f"#!/bin/sh\n{scancel_script}")
    assert job.poll() is None
    assert (tmp_path / "cancelled").exists()
    assert "no result" in job.poll().error
