"""Train the folds of a cross-validated run in sequence, keeping each finished fold across interruptions."""

import logging
import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from pipeline.json_io import read_json, write_json
from pipeline.paths import get_fold_name
from pipeline.training.trainer import TrainingContext

logger = logging.getLogger(__name__)


def train_fold(
    fold: int,
    train_model: Callable[[TrainingContext, Path], None],
    context: TrainingContext,
    output_directory: Path,
) -> None:
    """Train `fold` unless `context.checkpoint_directory` has its result.

    DVC deletes a stage's outputs before it reruns, so the result is stored there and copied from there.

    Args:
        train_model: `finetune_model`, bound to the fold's job.
        output_directory: The directory that receives the fold's networks.
    """
    name, accelerator = get_fold_name(fold), context.accelerator
    directory = context.checkpoint_directory / name
    history_file, model_directory = directory / "history.json", directory / "model"
    log_history: list[tuple[int, dict[str, float]]] = []

    def log_metrics(step: int, metrics: dict[str, float]) -> None:
        log_history.append((step, metrics))
        context.log_metrics(step, {f"{name}/{key}": value for key, value in metrics.items()})

    if history_file.is_file():
        logger.info("Fold %d was finished by an earlier run", fold)
        for step, metrics in read_json(history_file):
            log_metrics(step, metrics)
    else:
        logger.info("Training fold %d", fold)
        fold_context = replace(context, checkpoint_directory=directory / "training", log_metrics=log_metrics)
        train_model(fold_context, model_directory)
        if accelerator.is_main_process:
            write_json(partial_file := directory / "partial.json", log_history)
            partial_file.replace(history_file)
            shutil.rmtree(fold_context.checkpoint_directory, ignore_errors=True)
    if accelerator.is_main_process:
        shutil.copytree(model_directory, output_directory, dirs_exist_ok=True)
    accelerator.wait_for_everyone()
