"""Stage two: fine-tune any VQA model on a split's questions, then fit its postprocessing."""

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
from ..data.images.image_cache import ImageCache, write_image_cache
from ..errors import InputError
from ..graph_answers.training.fitting import GraphInputs
from ..models.base import VQAModel
from ..models.prediction import predict_network_answers
from ..modules.feature_sampling import sample_image_features
from ..postprocessing.config import RerankerSettings
from ..postprocessing.fitting import PostprocessingFitter
from ..postprocessing.predictor import Predictor
from .config import FinetuningConfig
from .optimizer import apply_tuning_config, is_trainable
from .paraphrases import train_on_paraphrases
from .sampler import GroupedBatchSampler
from .trainer import Trainer, TrainingContext

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class QuestionDataset:
    rows: pl.DataFrame  # training, validation and test rows
    images: pl.DataFrame  # the image index, with file locations
    shared_cache: ImageCache  # the input of the encoder named `vision`

    def select_splits(self, *splits: str) -> pl.DataFrame:
        return self.rows.filter(pl.col("part").is_in(splits))


@dataclass(frozen=True)
class FinetuningJob:
    create_model: Callable[[TrainingExamples], VQAModel]
    is_new_model: bool  # false if `create_model` loads a fine-tuned model
    dataset: QuestionDataset
    config: FinetuningConfig
    reranker_settings: RerankerSettings
    seed: int
    graph_inputs: GraphInputs | None = None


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
            is_open=rows["is_open"].to_list(),
            group_ids=rows.select("image_id", "question_id").rows(),
            open_fraction=open_count / self.config.batch_size,
            seed=seed,
            is_compiled=self.is_compiled,
        )
        return self.collator(labeled_samples)

    def validate(self, model: VQAModel, accelerator: Accelerator) -> tuple[float, dict[str, float]] | None:
        if self.validation_rows is None:
            return None
        # Each process predicts one shard, and the answers are gathered in order.
        shard = np.array_split(np.arange(self.validation_rows.height), accelerator.num_processes)[
            accelerator.process_index
        ]
        answers = predict_network_answers(model, self.collator, self.caches, self.validation_rows[shard])
        accuracy = compute_accuracy(self.validation_rows, gather_object(answers))
        metrics = {name: value for name, value in accuracy.items() if value is not None}
        return metrics["overall"], metrics


def finetune_model(job: FinetuningJob, context: TrainingContext, output_directory: Path) -> list[str]:
    """Train on all processes, then fit the postprocessing and save the model on the main process.

    Returns:
        On the main process, the prediction for each validation row, made before any refit on those rows.
    """
    validation_rows, is_main_process = (
        job.dataset.select_splits("validation"),
        context.accelerator.is_main_process,
    )
    model, task, best_fraction = train_model(
        job, job.dataset.select_splits("train"), validation_rows, context
    )
    fitter = PostprocessingFitter(job.reranker_settings, job.graph_inputs, job.seed)
    if is_main_process:
        predictor = fitter.fit_predictor(
            Predictor(model, task.collator), task.train_rows, task.caches, validation_rows
        )
    if job.config.refit:
        logger.info(
            "Refitting on training and validation rows, for %.0f%% of the schedule", 100 * best_fraction
        )
        model = predictor = None  # type: ignore[assignment]  # frees their memory
        directory = context.checkpoint_directory / "refit"
        context = replace(context, checkpoint_directory=directory, log_metrics=lambda step, metrics: None)
        rows = job.dataset.select_splits("train", "validation")
        model, task, _ = train_model(job, rows, None, context, best_fraction)
        if is_main_process:
            predictor = fitter.fit_predictor(Predictor(model, task.collator), task.train_rows, task.caches)
    if is_main_process:
        predictor.save_pretrained(output_directory)
    context.accelerator.wait_for_everyone()
    return fitter.validation_predictions


def train_model(
    job: FinetuningJob,
    train_rows: pl.DataFrame,
    validation_rows: pl.DataFrame | None,
    context: TrainingContext,
    schedule_fraction: float = 1.0,
) -> tuple[VQAModel, QuestionTask, float]:
    """Return the trained model, its task, and the selected step as a fraction of the schedule."""
    torch.manual_seed(job.seed)
    train_rows, all_rows = unify_answer_spellings(train_rows), job.dataset.rows
    model = job.create_model(TrainingExamples.from_rows(train_rows))
    if job.reranker_settings.recall and not model.text_encoder:
        raise InputError(
            "opinions.recall needs a text encoder, which the start_from model lacks. Set recall: 0."
        )
    # Validate the test rows too, so that an invalid question fails before training.
    labels = [f"Question {id_}" for id_ in all_rows["id"]]
    model.create_collator().validate_questions(all_rows["question"].to_list(), labels)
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
        collator = model.create_collator(
            job.dataset.select_splits("train", "validation")["question"].to_list()
        )
        task = QuestionTask(
            train_rows, validation_rows, caches, collator, job.config, job.seed, context.is_compiled
        )
        trainer = Trainer(model, task, job.config, context)
        return model, task, trainer.train(schedule_fraction).best_step / trainer.total_steps


def unify_answer_spellings(rows: pl.DataFrame) -> pl.DataFrame:
    """Replace each answer by its most frequent spelling, so that `yes` and `Yes.` are one target."""
    normalized_answer = pl.col("answer").map_elements(normalize_answer, pl.String)
    rows = rows.with_columns(pl.col("answer").str.replace_all(r"\s+", " "), normalized=normalized_answer)
    return rows.with_columns(pl.col("answer").mode().min().over("normalized")).drop("normalized")


def create_training_caches(
    model: VQAModel, dataset: QuestionDataset, uses_augmentation: bool, context: TrainingContext
) -> dict[str, ImageCache]:
    """Return each image encoder's cache: pixels if it is trainable or `uses_augmentation`, else features."""
    caches, accelerator = {}, context.accelerator
    for name, encoder in model.image_encoders.items():
        caches_features = not (uses_augmentation or is_trainable(encoder))
        if name == "vision" and not (encoder.config.train and caches_features):
            caches[name] = dataset.shared_cache
            continue
        directory = context.checkpoint_directory / name
        if accelerator.is_main_process:
            images = dataset.images.join(dataset.select_splits("train", "validation"), on="image", how="semi")
            encode_images = (
                encoder.to(accelerator.device).compute_cached_features if caches_features else None
            )
            write_image_cache(directory, images.sort("image"), encoder.config.size, encode_images)
            encoder.cpu()
        accelerator.wait_for_everyone()
        caches[name] = ImageCache(directory)
    return caches
