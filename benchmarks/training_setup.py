"""Build a profile's untrained models, with training tasks on the project's data."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from pipeline.data.batching.batches import TrainingExamples
from pipeline.data.images.image_cache import ImageCache, write_image_cache
from pipeline.models.base import ModelResources
from pipeline.models.concept_alignment.model import ConceptAlignment
from pipeline.modules.vision_encoder import VisionEncoder
from pipeline.paths import ARTIFACTS
from pipeline.registry import POSTPROCESSING_KEYS, get_config_class, get_model_class
from pipeline.runtime import RuntimeConfig
from pipeline.training.config import TrainingConfig
from pipeline.training.finetune import QuestionTask
from pipeline.training.hardware import create_accelerator
from pipeline.training.micro_batches import Task
from pipeline.training.optimizer import is_trainable
from pipeline.training.phases import select_training_rows
from pipeline.training.pretrain import CaptionDataset, CaptionTask
from pipeline.training.trainer import Trainer, TrainingContext
from stages.pretrain import read_caption_dataset, read_graph
from stages.shared.images import read_located_images

from .naive import duplicate_images
from .project import ensure_artifact, read_params, read_profile, read_split_rows
from .random_data import generate_zipf_graph

SECTION_NAMES = ("pretrain", "mmcap", "kg_cmi")
STEP_COUNT = 3  # only the images of an epoch's first steps are cached
CAPTION_COUNT = 64


@dataclass(frozen=True)
class TaskVariants:
    """Tasks that sample the same rows at each step. The baselines require `disable_optimizations`."""

    candidate: Task
    baseline: Task  # reads pixels
    cached_baseline: Task  # reads the candidate's image caches
    has_cached_features: bool


@dataclass(frozen=True)
class TrainingSetup:
    model: Any
    config: TrainingConfig
    create_tasks: Callable[[Any], TaskVariants]  # takes a variant of `config`
    create_epoch_task: Callable[
        [dict[str, Any], bool], Task
    ]  # on all rows; takes image caches and `is_compiled`
    directory: Path

    def create_trainer(self, task: Task, config: TrainingConfig) -> Trainer:
        runtime = RuntimeConfig(compile=False)
        accelerator = create_accelerator(config, runtime)
        context = TrainingContext(accelerator, runtime, self.directory / "resume", lambda *_: None)
        return Trainer(self.model, task, config, context)


def create_training_setup(section_name: str, profile_name: str | None, directory: Path) -> TrainingSetup:
    """Build the model of the profile's section `section_name`. Temporary files go to `directory`."""
    if section_name == "pretrain":
        return _create_pretraining_setup(profile_name, directory)
    return _create_finetuning_setup(section_name, profile_name, directory)


def _create_pretraining_setup(profile_name: str | None, directory: Path) -> TrainingSetup:
    params, profile = read_params(), read_profile(profile_name)
    ensure_artifact(ARTIFACTS.transe, "embed_graph")
    ensure_artifact(ARTIFACTS.concepts, "embed_concepts")
    ensure_artifact(ARTIFACTS.overlap, "find_overlap")
    for name in params.captions:
        ensure_artifact(ARTIFACTS.get_image_cache("captions", name), "encode_caption_images")
    all_rows = read_caption_dataset(sorted(params.captions)).rows
    source = all_rows["source"][0]
    source_rows = all_rows.filter(source=source)
    # A profile other than the project's simulates the papers' setup, so it uses a graph of their size.
    graph = read_graph() if profile_name in (None, params.profile) else generate_zipf_graph()
    captions = source_rows["caption"].to_list()
    model = ConceptAlignment.create(profile.pretrain.model, profile.vision, graph, captions)

    def create_tasks(config: Any) -> TaskVariants:
        rows = source_rows.head(CAPTION_COUNT)
        images = read_located_images("captions", source).join(rows, on="image", how="semi")
        caches = _write_caches(model.vision, images, directory / "captions")
        cached_task, pixel_task = (
            CaptionTask(CaptionDataset(rows, {source: cache}), model.create_collator(), config)
            for cache in caches
        )
        return TaskVariants(cached_task, pixel_task, cached_task, caches[0] is not caches[1])

    def create_epoch_task(caches: dict[str, Any], is_compiled: bool) -> Task:
        dataset = CaptionDataset(source_rows, {source: caches["vision"]})
        return CaptionTask(dataset, model.create_collator(), profile.pretrain.training)

    return TrainingSetup(model, profile.pretrain.training, create_tasks, create_epoch_task, directory)


def _create_finetuning_setup(model_name: str, profile_name: str | None, directory: Path) -> TrainingSetup:
    dataset, profile = next(iter(read_params().datasets)), read_profile(profile_name)
    rows, section = (
        select_training_rows(read_split_rows(dataset, "train"), False),
        getattr(profile, model_name),
    )
    _create_pretraining_setup(profile_name, directory).model.save_pretrained(directory / "stage_one")
    ensure_artifact(ARTIFACTS.get_organ_graph(dataset), "organ_graph")
    model = get_model_class(model_name).create(
        get_config_class(model_name)(**section.model.model_dump(exclude=POSTPROCESSING_KEYS)),
        TrainingExamples.from_rows(rows),
        ModelResources(profile.vision, directory / "stage_one", ARTIFACTS.get_organ_graph(dataset)),
    )
    uncached_collator = model.create_collator()

    def create_tasks(config: Any) -> TaskVariants:
        def create_task(caches: dict[str, ImageCache], collator: Any) -> QuestionTask:
            return QuestionTask(rows, None, caches, collator, config, seed=0)

        def collate_naively(samples: Any) -> Any:
            return uncached_collator(duplicate_images(samples))

        sampler = create_task({}, uncached_collator).sampler
        used_rows = pl.concat(rows[sampler.get_indices(step)] for step in range(STEP_COUNT))
        images = read_located_images("questions", dataset).join(used_rows, on="image", how="semi")
        training_caches, pixel_caches = {}, {}
        for name, encoder in model.image_encoders.items():
            caches = _write_caches(encoder, images, directory / name, config.augment)
            training_caches[name], pixel_caches[name] = caches
        return TaskVariants(
            candidate=create_task(training_caches, model.create_collator(used_rows["question"].to_list())),
            baseline=create_task(pixel_caches, collate_naively),
            cached_baseline=create_task(training_caches, collate_naively),
            has_cached_features=training_caches != pixel_caches,
        )

    def create_epoch_task(caches: dict[str, Any], is_compiled: bool) -> Task:
        return QuestionTask(rows, None, caches, uncached_collator, section.training, 0, is_compiled)

    return TrainingSetup(model, section.training, create_tasks, create_epoch_task, directory)


def _write_caches(
    encoder: VisionEncoder, images: pl.DataFrame, directory: Path, use_augmentation: bool = False
) -> tuple[ImageCache, ImageCache]:
    """Return the image cache for training, and a pixel cache. They may be the same object."""
    image_size = encoder.config.size
    pixel_cache = write_image_cache(directory / "pixels", images, image_size, None)
    if use_augmentation or is_trainable(encoder):
        return pixel_cache, pixel_cache
    feature_cache = write_image_cache(
        directory / "features", images, image_size, encoder.compute_cached_features
    )
    return feature_cache, pixel_cache
