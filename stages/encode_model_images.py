"""Cache one dataset's features from a model's own frozen image encoder, for all its seeds and stages."""

from pathlib import Path
from typing import Any

import polars as pl

from pipeline.data.images.image_cache import ARRAY_FILE, write_image_cache
from pipeline.devices import select_device
from pipeline.modules.backbone_config import get_checkpoint_location
from pipeline.paths import ARTIFACTS
from pipeline.registry import get_config_class, get_model_class

from .orchestration.records.settings import ModelSourceSettings
from .orchestration.runner.stage import Stage
from .shared.cache_summary import write_cache_summary
from .shared.images import read_located_images


def run_stage(stage: Stage, model: str, dataset: str) -> None:
    config_class: Any = get_config_class(model)
    settings = stage.read_settings(ModelSourceSettings[config_class])
    source = Path(get_checkpoint_location(settings.start_from)) if settings.start_from else settings.model
    encoder = get_model_class(model).create_cached_encoder(source, select_device(stage.runtime.device))
    images = read_located_images("questions", dataset).filter(pl.col("problem").is_null())
    directory = ARTIFACTS.get_model_image_caches(model, dataset) / config_class.CACHED_ENCODER
    directory.mkdir()
    write_image_cache(directory, images, encoder.config.size, encoder.compute_cached_features)
    precision = str(next(encoder.parameters()).dtype).removeprefix("torch.")
    write_cache_summary(directory / ARRAY_FILE, images["image"].to_list(), {"images": precision})
