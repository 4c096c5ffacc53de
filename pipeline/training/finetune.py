"""Stage two: fine-tune any VQA model on a split's questions."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl
import torch
from accelerate import Accelerator
from accelerate.utils import gather_object

from ..data.accuracy import compute_accuracy
from ..data.answers import normalize_answer
from ..data.batching.batches import QuestionBatch, TrainingExamples
from ..data.batching.collators import QuestionCollator, load_question_samples
from ..data.facts import read_facts
from ..data.images.image_cache import ImageCache, write_image_cache
from ..models.base import VQAModel
from ..models.prediction import predict_network_answers
from ..modules.feature_sampling import sample_image_features
from .config import FinetuningConfig
from .optimizer import apply_tuning_config, is_trainable
from .paraphrases import train_on_paraphrases
from .phases import FINAL, SELECTION, select_training_rows
from .sampler import GroupedBatchSampler
from .trainer import Trainer, TrainingContext

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class QuestionDataset:
    rows: pl.DataFrame  # training and validation rows, with `facts` if the model uses them
    images: pl.DataFrame  # the image index, with file locations
    caches: Mapping[str, ImageCache]  # from earlier stages, by encoder name


@dataclass(frozen=True)
class FinetuningJob:
    create_model: Callable[[TrainingExamples], VQAModel]
    is_new_model: bool  # false if `create_model` loads a fine-tuned model
    dataset: QuestionDataset
    config: FinetuningConfig
    seed: int


class QuestionTask:
    def __init__(
        self,
        train_rows: pl.DataFrame,
        validation_rows: pl.DataFrame | None,
        caches: Mapping[str, ImageCache],
        collator: QuestionCollator,
        config: FinetuningConfig,
        seed: int,
        is_compiled: bool = False,
    ) -> None:
        self.validation_rows, self.caches, self.collator = validation_rows, caches, collator
        self.config, self.is_compiled = config, is_compiled
        self.train_rows = train_rows.with_columns(
            is_open=pl.col("answer_type") == "open",
            image_id=pl.col("image").rank("dense"),
            question_id=pl.col("question").map_elements(normalize_answer, pl.String).rank("dense"),
        )
        image_ids = self.train_rows["image_id"].to_numpy()
        self.sampler = GroupedBatchSampler(image_ids, config.batch_size, seed, config.together)

    def create_batch(self, indices: np.ndarray, step: int, seed: int) -> QuestionBatch:
        rows, sampler = self.train_rows[indices], self.sampler
        samples = load_question_samples(
            self.caches,
            rows["image"].to_list(),
            rows["question"].to_list(),
            view_offset=int(sampler.create_rng(step).integers(1 << 30)),
            augmentation_rng=sampler.create_rng(step, indices[0]) if self.config.augment else None,
        )
        open_count = int(self.train_rows["is_open"][sampler.get_indices(step)].sum())
        labeled_samples = replace(
            samples,
            answers=rows["answer"].to_list(),
            facts=read_facts(rows),
            is_open=rows["is_open"].to_list(),
            group_ids=rows.select("image_id", "question_id").rows(),
            open_fraction=open_count / self.config.batch_size,
            seed=seed,
            is_compiled=self.is_compiled,
        )
        return self.collator(labeled_samples)

    def validate(self, model: VQAModel, accelerator: Accelerator) -> tuple[float, dict[str, float]] | None:
        if self.validation_rows is None or self.validation_rows.is_empty():
            return None
        # Each process predicts one shard, and the answers are gathered in order.
        shard = np.array_split(np.arange(self.validation_rows.height), accelerator.num_processes)[
            accelerator.process_index
        ]
        answers = predict_network_answers(model, self.collator, self.caches, self.validation_rows[shard])
        accuracy = compute_accuracy(self.validation_rows, gather_object(answers))
        metrics = {name: value for name, value in accuracy.items() if value is not None}
        return metrics["overall"], metrics


def finetune_model(job: FinetuningJob, context: TrainingContext, output_directory: Path) -> None:
    """Train on all processes, and save each phase's network in its subdirectory of `output_directory`."""
    best_fraction = train_network(job, context, output_directory / (SELECTION if job.config.refit else FINAL))
    if job.config.refit:
        logger.info(
            "Refitting on training and validation rows, for %.0f%% of the schedule", 100 * best_fraction
        )
        directory = context.checkpoint_directory / "refit"
        context = replace(context, checkpoint_directory=directory, log_metrics=lambda step, metrics: None)
        train_network(job, context, output_directory / FINAL, refit_fraction=best_fraction)


def train_network(
    job: FinetuningJob, context: TrainingContext, output_directory: Path, refit_fraction: float | None = None
) -> float:
    """Train and save a network, and return its selected step as a fraction of the schedule.

    With `refit_fraction`, it trains on the validation rows too, for that fraction of the schedule.
    """
    torch.manual_seed(job.seed)
    rows, is_refit = job.dataset.rows, refit_fraction is not None
    train_rows = select_training_rows(rows, includes_validation=is_refit)
    validation_rows = None if is_refit else rows.filter(part="validation")
    model = job.create_model(TrainingExamples.from_rows(train_rows))
    labels = [f"Question {id_}" for id_ in rows["id"]]
    model.create_collator().validate_questions(rows["question"].to_list(), labels)
    if job.config.rewordings and job.is_new_model and model.text_encoder:
        train_on_paraphrases(model.text_encoder, train_rows, job.seed, context.accelerator)
    with apply_tuning_config(model, job.config):
        caches = create_training_caches(model, job.dataset, job.config.augment, context)

        def sample_features(name: str) -> torch.Tensor:
            encoder, cache = model.image_encoders[name], caches[name]
            return sample_image_features(
                encoder, train_rows, lambda rows: cache.read(rows["image"].to_list())
            )

        if job.is_new_model:
            model.fit_feature_scalers(sample_features)
        collator = model.create_collator(rows["question"].to_list())
        task = QuestionTask(
            train_rows, validation_rows, caches, collator, job.config, job.seed, context.is_compiled
        )
        best_fraction = 1.0
        if not job.config.is_skipped:
            trainer = Trainer(model, task, job.config, context)
            best_fraction = trainer.train(refit_fraction or 1.0).best_step / trainer.total_steps
    if context.accelerator.is_main_process:
        model.save_pretrained(output_directory)
    context.accelerator.wait_for_everyone()
    return best_fraction


def create_training_caches(
    model: VQAModel, dataset: QuestionDataset, uses_augmentation: bool, context: TrainingContext
) -> dict[str, ImageCache]:
    """Return each image encoder's cache: pixels if it is trainable or `uses_augmentation`, else features."""
    caches, accelerator = {}, context.accelerator
    for name, encoder in model.image_encoders.items():
        caches_features = not (uses_augmentation or is_trainable(encoder))
        if name in dataset.caches and not (encoder.config.train and caches_features):
            caches[name] = dataset.caches[name]
            continue
        directory = context.checkpoint_directory / name
        if accelerator.is_main_process:
            images = dataset.images.join(dataset.rows, on="image", how="semi")
            encode_images = (
                encoder.to(accelerator.device).compute_cached_features if caches_features else None
            )
            write_image_cache(directory, images.sort("image"), encoder.config.size, encode_images)
            encoder.cpu()
        accelerator.wait_for_everyone()
        caches[name] = ImageCache(directory)
    return caches
