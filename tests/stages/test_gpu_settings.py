"""Several ranks, DataLoader workers, folds and a tracker together, as on GPUs. The ranks use the CPU."""

import shutil
import subprocess
import sys
from contextlib import contextmanager

import psutil
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from stages.orchestration.runner.processes import is_running
from tests.processes import TIMEOUT_SECONDS, list_processes_in, wait_until
from tests.projects import ENVIRONMENT, ROOT

MAIN_SOURCE = """
import sys
from pipeline.runtime import RuntimeConfig
from pipeline.startup import configure_process, pause_garbage_collection
from .orchestration.runner import processes

configure_process()
processes.terminate_with_parent()
runtime = RuntimeConfig(device="cpu", processes=2, workers=1, log_every=5, log_with=["tensorboard"])
if processes.needs_launcher(runtime):
    processes.launch_workers(runtime, sys.argv[1:])
else:
    with pause_garbage_collection():
        from tests.stages.regression_stage import run_stage
    run_stage(runtime, sys.argv[1])
"""


@pytest.fixture
def start_stage(tmp_path):
    """Return a context manager that starts the stage, and finally waits until it has left no process."""
    shutil.copytree(ROOT / "stages", tmp_path / "stages")
    (tmp_path / "stages/__main__.py").write_text(MAIN_SOURCE)

    @contextmanager
    def start_with_event(event):
        with (tmp_path / "log").open("w") as log:
            stage = psutil.Popen(
                [sys.executable, "-m", "stages", event], cwd=tmp_path, stdout=log, stderr=subprocess.STDOUT,
                env=ENVIRONMENT | {"PYTHONPATH": str(ROOT)},
            )  # fmt: skip
        try:
            if event == "wait_for_signal":
                wait_until(lambda: (tmp_path / "waiting").exists() or not is_running(stage))
            yield stage
            wait_until(lambda: not list_processes_in(tmp_path))
        finally:
            print((tmp_path / "log").read_text())
            for process in list_processes_in(tmp_path):
                process.kill()

    return start_with_event


@pytest.mark.slow
@pytest.mark.parametrize("target", ["all_processes", "stage"])
def test_sigterm_writes_checkpoint_and_resume_is_exact(start_stage, tmp_path, target):
    with start_stage("wait_for_signal") as stage:
        descendants = stage.children(recursive=True) if target == "all_processes" else []  # as Slurm does
        for process in (stage, *descendants):
            process.terminate()
        assert stage.wait(TIMEOUT_SECONDS) == 143
        assert [path.name for path in tmp_path.glob("resume/*/training/*")] == ["step-000000010"]
    assert "Traceback" not in (tmp_path / "log").read_text()

    shutil.rmtree(tmp_path / ".kgvqa/logs")
    with start_stage("none") as stage:
        assert stage.wait(TIMEOUT_SECONDS) == 0
    assert "Resuming at step 10 of 20" in (tmp_path / "log").read_text()
    # The folds are identical, and only the second was interrupted.
    expected_weights, weights = (tmp_path / f"model-{fold}/model.safetensors" for fold in range(2))
    assert weights.read_bytes() == expected_weights.read_bytes()
    events = EventAccumulator(str(next(tmp_path.glob(".kgvqa/logs/*/kgvqa")))).Reload()
    expected_curve, curve = (
        [(event.step, event.value) for event in events.Scalars(tag)]
        for tag in events.Tags()["scalars"]
        if tag.endswith("train/loss")
    )
    assert curve == expected_curve
    assert [step for step, _ in curve] == [5, 10, 15, 20]


@pytest.mark.slow
@pytest.mark.parametrize("location", ["worker", "rank"])
def test_exception_fails_stage_and_leaves_no_process(start_stage, tmp_path, location):
    with start_stage(f"raise_in_{location}") as stage:
        assert stage.wait(TIMEOUT_SECONDS) == 1
    assert f"ValueError: raised in a {location}" in (tmp_path / "log").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("target", ["stage", "launcher", "rank"])
def test_sigkill_leaves_no_process(start_stage, tmp_path, target):
    with start_stage("wait_for_signal") as stage:
        (launcher,) = stage.children()
        {"stage": stage, "launcher": launcher, "rank": launcher.children()[0]}[target].kill()
        assert stage.wait(TIMEOUT_SECONDS) != 0
    assert any(tmp_path.glob("resume/*/training/step-000000010")) == (target != "rank")
