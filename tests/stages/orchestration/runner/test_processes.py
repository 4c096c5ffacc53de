"""On SIGTERM, training saves a checkpoint and all processes exit. Resuming matches an uninterrupted run."""

import os
import re
import shutil
import signal
import subprocess

import psutil
import pytest

from stages.orchestration.runner.processes import is_running
from tests.processes import wait_until
from tests.projects import ENVIRONMENT

STAGE = "finetune@baseline-demo-0"
WEIGHTS_FILE = "artifacts/networks/baseline-demo-0/final/model.safetensors"
CURVES_DIRECTORY = "artifacts/curves/baseline-demo-0"


def get_checkpoint_step(project):
    paths = project.root.glob(".kgvqa/resume/*/*/step-*")
    return max((int(path.name.removeprefix("step-")) for path in paths), default=0)


def get_logged_step(project):
    try:
        curve = (project / CURVES_DIRECTORY / "plots/metrics/train/loss.tsv").read_text()
    except FileNotFoundError:
        return 0
    return max(map(int, re.findall(r"^(\d+)\t", curve, re.MULTILINE)), default=0)


def read_outputs(project):
    curves = {path: path.read_text() for path in (project / CURVES_DIRECTORY).rglob("*.tsv")}
    assert curves
    return (project / WEIGHTS_FILE).read_bytes(), curves


def terminate_training(project, signal_target, shell, log_file):
    """Start `dvc repro`, send SIGTERM to `signal_target` after a new step, and wait for all processes."""
    first_step = get_checkpoint_step(project)
    with log_file.open("w") as log:
        dvc_process = psutil.Popen(
            ["dvc", "repro", "--single-item", "--force", STAGE], cwd=project.root, stdout=log,
            stderr=subprocess.STDOUT, env=ENVIRONMENT | {"SHELL": shell}, start_new_session=True,
        )  # fmt: skip
    processes = [dvc_process]

    def has_trained():
        assert dvc_process.poll() is None, log_file.read_text()
        return get_logged_step(project) > first_step

    def have_all_exited():
        return not any(map(is_running, processes))

    try:
        wait_until(has_trained)
        processes += dvc_process.children(recursive=True)
        if signal_target == "group":
            os.killpg(dvc_process.pid, signal.SIGTERM)
        elif signal_target == "stage":
            next(process for process in processes if process.cmdline()[1:3] == ["-m", "stages"]).terminate()
        else:
            dvc_process.terminate()
        wait_until(have_all_exited)
    finally:
        for process in filter(
            is_running,
            {*processes, *(dvc_process.children(recursive=True) if is_running(dvc_process) else [])},
        ):
            process.kill()
        exit_code = dvc_process.wait()
    assert exit_code and "Traceback" not in log_file.read_text(), log_file.read_text()
    assert get_checkpoint_step(project) > first_step, log_file.read_text()
    assert f"checkpoint of step {get_checkpoint_step(project)}." in log_file.read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("runtime", "step_count"),
    [
        pytest.param({}, 400, id="one_process"),
        pytest.param({"workers": 1}, 400, id="data_loader_worker"),
        pytest.param({"processes": 2, "workers": 1}, 300, id="two_processes_with_workers"),
    ],
)
def test_sigterm_writes_checkpoint_and_resume_is_exact(project, tmp_path, runtime, step_count):
    overrides = {"baseline.training.steps": step_count, "baseline.model.dropout": 0.2}
    project.override_settings(overrides | {"runtime": runtime})
    project.repro(STAGE)
    expected_outputs = read_outputs(project)
    shutil.rmtree(project / CURVES_DIRECTORY)

    # Bash replaces itself with the stage, whereas dash remains as its parent.
    for signal_target, shell in (("stage", "bash"), ("group", "bash"), ("dvc", "sh")):
        terminate_training(project, signal_target, shutil.which(shell), tmp_path / f"{signal_target}.log")
    last_step = get_checkpoint_step(project)
    assert last_step < step_count
    assert f"Resuming at step {last_step} " in project.run("dvc", "repro", "--single-item", "--force", STAGE)
    assert read_outputs(project) == expected_outputs
