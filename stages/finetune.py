"""Stage two: fine-tune one model's network on one dataset with one seed, for each fold if it has folds."""

from functools import partial
from pathlib import Path
from typing import Any

from pipeline.data.splits.folds import partition_by_fold
from pipeline.models.base import ModelResources
from pipeline.modules.backbone_config import get_checkpoint_location
from pipeline.paths import ARTIFACTS, get_run_name
from pipeline.registry import get_config_class, get_model_class
from pipeline.training.finetune import FinetuningJob, QuestionDataset, finetune_model

from .orchestration.records.settings import FinetuningSettings
from .orchestration.runner.stage import Stage
from .shared.cache_summary import read_cache_summary
from .shared.folds import train_fold
from .shared.image_caches import open_image_caches
from .shared.images import read_located_images
from .shared.origin import describe_origin
from .shared.training_context import open_training_context
from .shared.training_inputs import guard_training_inputs, read_fitting_rows


def run_stage(stage: Stage, model: str, dataset: str, seed: str) -> None:
    config_class: Any = get_config_class(model)
    settings, model_class = stage.read_settings(FinetuningSettings[config_class]), get_model_class(model)
    guard_training_inputs(stage, model, dataset)
    if settings.start_from:
        source_directory = Path(get_checkpoint_location(settings.start_from))
        create_model = partial(model_class.from_pretrained_for_training, source_directory)
    else:
        resources = ModelResources(settings.vision, ARTIFACTS.stage_one, ARTIFACTS.get_organ_graph(dataset))
        create_model = partial(model_class.create, settings.model, resources=resources)
    run_name, images = get_run_name(model, dataset, seed), read_located_images("questions", dataset)
    cache_directory = ARTIFACTS.get_image_cache("questions", dataset)
    with open_training_context(stage, settings.training, ARTIFACTS.get_curves(run_name)) as context:
        for fold, rows in partition_by_fold(read_fitting_rows(dataset, settings.uses_facts)).items():
            questions = QuestionDataset(rows, images, open_image_caches(dataset, model))
            job = FinetuningJob(
                create_model, not settings.start_from, questions, settings.training, int(seed)
            )
            if fold is None:
                finetune_model(job, context, ARTIFACTS.get_networks(run_name))
            else:
                train_fold(
                    fold, partial(finetune_model, job), context, ARTIFACTS.get_networks(run_name, fold)
                )
        if context.accelerator.is_main_process:
            uses_cache = any(ARTIFACTS.get_networks(run_name).rglob("backbones/vision"))
            precision = read_cache_summary(cache_directory).precision if uses_cache else {}
            describe_origin(context.accelerator.device, precision).write(ARTIFACTS.get_networks(run_name))
