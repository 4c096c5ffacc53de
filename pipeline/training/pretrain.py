"""Stage one: train the adapter, the graph encoder and the language model on captions."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import torch
from accelerate import Accelerator
from accelerate.utils import gather_object

from ..data.batching.collators import collate_images
from ..data.images.image_cache import ImageCache
from ..errors import InputError
from ..models.concept_alignment.collator import CaptionBatch, CaptionCollator
from ..models.concept_alignment.config import AlignmentConfig
from ..models.concept_alignment.model import ConceptAlignment, EmbeddedGraph
from ..modules.backbone_config import VisionConfig
from ..modules.feature_sampling import sample_image_features
from .config import PretrainingConfig
from .optimizer import apply_tuning_config
from .sampler import GroupedBatchSampler
from .trainer import Trainer, TrainingContext

logger = logging.getLogger(__name__)

MAX_VALIDATION_IMAGES = 2000


@dataclass(frozen=True)
class CaptionDataset:
    rows: pl.DataFrame  # with the columns source, image, digest, caption and nodes
    caches: dict[str, ImageCache]  # by source

    def read_images(self, rows: pl.DataFrame) -> np.ndarray:
        keys = rows.select("source", "image").iter_rows()
        return np.concatenate([self.caches[source].read([key]) for source, key in keys])

    def split_rows(self, validation_fraction: float) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Return training and validation rows, split by image digest so that no image is in both."""
        digests = self.rows["digest"].unique().sort()
        if len(digests) < 2:
            raise InputError(
                f"Pretraining requires at least 2 images, and has {len(digests)} after excluding missing "
                "files and duplicates of VQA images. Add a source under `captions`, or set "
                "`start_from.stage_one`."
            )
        validation_count = min(max(1, round(validation_fraction * len(digests))), MAX_VALIDATION_IMAGES)
        is_validation = pl.col("digest") < digests[validation_count]
        return self.rows.filter(~is_validation), self.rows.filter(is_validation)


class CaptionTask:
    def __init__(self, dataset: CaptionDataset, collator: CaptionCollator, config: PretrainingConfig) -> None:
        self.dataset, self.collator, self.config = dataset, collator, config
        self.train_rows, self.validation_rows = dataset.split_rows(config.held_out)
        self.sampler = GroupedBatchSampler(np.arange(self.train_rows.height), config.batch_size, config.seed)

    def collate_rows(
        self, rows: pl.DataFrame, augmentation_rng: np.random.Generator | None = None
    ) -> CaptionBatch:
        images = collate_images(self.dataset.read_images(rows), augmentation_rng)
        return self.collator(images, rows["caption"].to_list(), rows["nodes"].to_list())

    def create_batch(self, indices: np.ndarray, step: int, seed: int) -> CaptionBatch:
        rng = self.sampler.create_rng(step, indices[0]) if self.config.augment else None
        return self.collate_rows(self.train_rows[indices], rng)

    def validate(self, model: ConceptAlignment, accelerator: Accelerator) -> tuple[float, dict[str, float]]:
        """Score by the vision loss only, since the knowledge prefix is derived from the target caption."""
        chunks = list(self.validation_rows.iter_slices(self.config.batch_size // self.config.accumulate))
        loss_sums = []
        for rows in chunks[accelerator.process_index :: accelerator.num_processes]:
            losses = model(self.collate_rows(rows).to(accelerator.device))
            loss_sums.append([rows.height * losses[name].item() for name in ("vision", "knowledge")])
        vision, knowledge = np.sum(gather_object(loss_sums), axis=0) / self.validation_rows.height
        return -float(vision), {"vision": float(vision), "knowledge": float(knowledge)}


def pretrain_model(
    settings: AlignmentConfig,
    vision: VisionConfig,
    config: PretrainingConfig,
    graph: EmbeddedGraph,
    dataset: CaptionDataset,
    context: TrainingContext,
    output_directory: Path,
) -> None:
    train_rows, validation_rows = dataset.split_rows(config.held_out)
    logger.info("Pretraining on %d pairs, validating on %d", train_rows.height, validation_rows.height)
    torch.manual_seed(config.seed)
    model = ConceptAlignment.create(settings, vision, graph, dataset.rows["caption"].to_list())
    if settings.standardise:
        model.adapter.image_tokens.fit_scaler(
            sample_image_features(model.vision, train_rows, dataset.read_images)
        )
    if config.epochs != 0:
        with apply_tuning_config(model, config):
            Trainer(model, CaptionTask(dataset, model.create_collator(), config), config, context).train()
    if context.accelerator.is_main_process:
        model.save_pretrained(output_directory)
