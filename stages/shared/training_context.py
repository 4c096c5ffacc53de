"""Set up Accelerate, DVCLive and any other trackers for `pretrain` and `finetune`."""

from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path

from dvclive import Live

from pipeline.paths import LOG_DIRECTORY
from pipeline.training.config import TrainingConfig
from pipeline.training.hardware import create_accelerator
from pipeline.training.trainer import TrainingContext

from ..orchestration.runner.stage import Stage

# Each fold's steps start at 1, and wandb drops a step lower than the last, so the step is logged as a metric.
WANDB_STEP_METRIC = "step"


@contextmanager
def open_training_context(
    stage: Stage, config: TrainingConfig, curves_directory: Path
) -> Iterator[TrainingContext]:
    # The checkpoint directory is named after the inputs' digest, so runs with other settings are not merged.
    run_name = f"{curves_directory.name}-{stage.checkpoint_directory.name[:8]}"
    accelerator = create_accelerator(config, stage.runtime, LOG_DIRECTORY / run_name)
    tracker_options = {"wandb": {"name": run_name}, "mlflow": {"run_name": run_name}}
    accelerator.init_trackers("kgvqa", init_kwargs=tracker_options)
    for tracker in accelerator.trackers:
        if tracker.name == "wandb":
            tracker.tracker.define_metric("*", step_metric=WANDB_STEP_METRIC)
    directory = curves_directory.resolve()
    # Inside the project, DVCLive would open the git repository, and fail before its first commit.
    with chdir(directory.anchor):
        metrics_logger = (
            Live(str(directory), dvcyaml=False, save_dvc_exp=False) if accelerator.is_main_process else None
        )

    def log_metrics(step: int, metrics: dict[str, float]) -> None:
        for tracker in accelerator.trackers:
            if tracker.name == "wandb":
                tracker.log({**metrics, WANDB_STEP_METRIC: step})
            else:
                tracker.log(metrics, step=step)
        if metrics_logger:
            metrics_logger.step = step
            for name, value in metrics.items():
                metrics_logger.log_metric(name, value)

    yield TrainingContext(accelerator, stage.runtime, stage.checkpoint_directory, log_metrics)
    accelerator.end_training()
