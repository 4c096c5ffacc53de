"""Load the networks of `finetune`, each with the rows that trained it, for the stages that follow it."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from pipeline.data.images.image_cache import ImageCache
from pipeline.data.splits.folds import partition_by_fold
from pipeline.devices import select_device
from pipeline.models.base import VQAModel
from pipeline.models.feature_caches import create_feature_caches
from pipeline.paths import ARTIFACTS, get_run_name
from pipeline.registry import get_model_class
from pipeline.training.phases import FINAL, SELECTION, select_training_rows

from ..orchestration.runner.stage import Stage
from .image_caches import open_image_caches
from .images import read_located_images
from .training_inputs import guard_training_inputs, read_fitting_rows


@dataclass(frozen=True)
class TrainedNetwork:
    fold: int | None
    phase: str
    model: VQAModel
    train_rows: pl.DataFrame
    validation_rows: pl.DataFrame | None  # None if they are among `train_rows`
    caches: dict[str, ImageCache]  # valid until the next network is loaded


def iter_networks(stage: Stage, model: str, dataset: str, seed: str) -> Iterator[TrainedNetwork]:
    """Yield the networks of each fold of a run, ending with the fold's final one."""
    guard_training_inputs(stage, model, dataset)
    device, images = select_device(stage.runtime.device), read_located_images("questions", dataset)
    existing_caches = open_image_caches(dataset, model)
    for fold, rows in partition_by_fold(read_fitting_rows(dataset)).items():
        directory = ARTIFACTS.get_networks(get_run_name(model, dataset, seed), fold)
        fold_images = images.join(rows, on="image", how="semi").sort("image")
        for index, phase in enumerate([SELECTION, FINAL] if (directory / SELECTION).is_dir() else [FINAL]):
            is_refit = index > 0
            network = get_model_class(model).from_pretrained(directory / phase)
            network.requires_grad_(False).to(device)
            with TemporaryDirectory() as cache_directory:
                yield TrainedNetwork(
                    fold,
                    phase,
                    network,
                    select_training_rows(rows, includes_validation=is_refit),
                    None if is_refit else rows.filter(part="validation"),
                    create_feature_caches(
                        network.image_encoders, fold_images, Path(cache_directory), existing_caches
                    ),
                )
