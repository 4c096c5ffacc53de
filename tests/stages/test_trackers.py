from types import SimpleNamespace
from unittest.mock import Mock, call

import polars as pl
import pytest
from accelerate.tracking import WandBTracker
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from stages.shared import training_context


@pytest.mark.slow
def test_tensorboard_receives_training_curves(project):
    with project.edit_yaml() as params:
        params["runtime"] = {"log_with": ["tensorboard"]}
    output = project.run("python", "-m", "stages", "finetune", "baseline", "demo", "0")

    (log_directory,) = (project / ".kgvqa/logs").glob("baseline-demo-0-*/kgvqa")
    events = EventAccumulator(str(log_directory)).Reload()
    for name in ("train/loss", "validation/overall"):
        curve = pl.read_csv(
            project / f"artifacts/curves/baseline-demo-0/plots/metrics/{name}.tsv", separator="\t"
        )
        assert [event.step for event in events.Scalars(name)] == [10, 20]
        assert [event.value for event in events.Scalars(name)] == pytest.approx(curve[:, -1].to_list())
    assert "Step 20 of 20: loss " in output


def test_wandb_receives_step_as_metric(tmp_path, monkeypatch):
    """wandb drops a row whose `step` argument is lower than the last, as that of each new fold is."""
    tracker = WandBTracker("kgvqa")
    tracker.run = Mock()
    accelerator = Mock(trackers=[tracker], is_main_process=False)
    monkeypatch.setattr(training_context, "create_accelerator", lambda *arguments: accelerator)
    monkeypatch.setattr("accelerate.tracking.logger", Mock())  # it needs an initialized Accelerator
    stage = SimpleNamespace(runtime=None, checkpoint_directory=tmp_path)
    with training_context.open_training_context(stage, None, tmp_path) as context:
        context.log_metrics(20, {"fold-0/loss": 1.0})
        context.log_metrics(10, {"fold-1/loss": 2.0})
    assert tracker.run.mock_calls == [
        call.define_metric("*", step_metric="step"),
        call.log({"fold-0/loss": 1.0, "step": 20}, step=None),
        call.log({"fold-1/loss": 2.0, "step": 10}, step=None),
    ]
