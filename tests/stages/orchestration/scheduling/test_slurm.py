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

SCRIPTS = {
    "sbatch": """
        id=$(($(ls queue | wc -l) + 1)); cp "$1" "job-$id.sh"; echo RUNNING > "queue/$id"
        (SLURM_JOB_ID=$id bash "job-$id.sh"; echo COMPLETED > "queue/$id") > "job-$id.out" 2>&1 &
        echo "Submitted batch job $id"
    """,
    "srun": 'while [[ $1 == -* ]]; do [[ $1 == --output ]] && shift; shift; done; exec "$@"',
    "squeue": r'for id in $(ls queue); do printf "%s\t%s\tkgvqa:a\t%s\n" $id "$(cat queue/$id)" "$PWD"; done',
    "scancel": "true",
}


@pytest.fixture
def mock_slurm(tmp_path, monkeypatch):
    for name in ("bin", "queue"):
        (tmp_path / name).mkdir()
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
