"""Stage two: fine-tune one model on one dataset with one seed, for each fold if it has folds."""

from functools import partial
from pathlib import Path

import polars as pl

from pipeline.data.images.image_cache import ImageCache
from pipeline.data.splits.folds import concat_folds, partition_by_fold
from pipeline.data.triples import Triple
from pipeline.graph_answers.config import GraphAnswerSettings
from pipeline.graph_answers.training.fitting import GraphInputs
from pipeline.json_io import read_json
from pipeline.models.base import ModelResources
from pipeline.modules.backbone_config import VisionConfig
from pipeline.paths import ARTIFACTS, get_run_name
from pipeline.postprocessing.config import RerankerSettings
from pipeline.registry import get_config_class, get_model_class
from pipeline.training.config import FinetuningConfig
from pipeline.training.finetune import FinetuningJob, QuestionDataset, finetune_model

from .orchestration.runner.stage import Stage
from .shared.folds import train_fold
from .shared.images import read_located_images
from .shared.training_context import open_training_context

VALIDATION_COLUMNS = ("id", "answer", "answers", "answer_type")


def run_stage(stage: Stage, model: str, dataset: str, seed: str) -> None:
    settings, model_class = stage.settings, get_model_class(model)
    run_name = get_run_name(model, dataset, seed)
    for path, digest in read_json(ARTIFACTS.get_input_digests(model)).items():
        stage.guard_input(Path(path), digest)
    if source_directory := settings.get("start_from"):
        create_model = partial(model_class.from_pretrained_for_training, Path(source_directory))
    else:
        resources = ModelResources(
            VisionConfig(**settings["vision"]), ARTIFACTS.stage_one, ARTIFACTS.organ_graph
        )
        create_model = partial(
            model_class.create, get_config_class(model)(**settings["model"]), resources=resources
        )
    images = read_located_images("questions", dataset)
    shared_cache = ImageCache(ARTIFACTS.get_image_cache("questions", dataset))
    config = FinetuningConfig(**settings["training"])
    rows_by_fold, validation_rows = partition_by_fold(pl.read_parquet(ARTIFACTS.get_split_rows(dataset))), {}
    with open_training_context(stage, config, ARTIFACTS.get_curves(run_name)) as context:
        for fold, rows in rows_by_fold.items():
            job = FinetuningJob(
                create_model,
                not source_directory,
                QuestionDataset(rows, images, shared_cache),
                config,
                RerankerSettings(**settings["opinions"]),
                int(seed),
                graph_inputs=read_graph_inputs(settings["graph_answers"], dataset, rows),
            )
            model_directory = ARTIFACTS.get_model(run_name, fold)
            if fold is None:
                predictions = finetune_model(job, context, model_directory)
            else:
                predictions = train_fold(fold, partial(finetune_model, job), context, model_directory)
            if context.accelerator.is_main_process:
                validation_rows[fold] = rows.filter(part="validation").select(
                    *VALIDATION_COLUMNS, prediction=pl.Series(predictions)
                )
        if context.accelerator.is_main_process:
            concat_folds(validation_rows).write_parquet(ARTIFACTS.get_validation_predictions(run_name))
            if None not in rows_by_fold:
                stage.write_placeholders()


def read_graph_inputs(settings: dict | None, dataset: str, rows: pl.DataFrame) -> GraphInputs | None:
    """Return the triples and the boxes of training images, or None without `settings` or triples."""
    if settings is None:
        return None
    triple_rows = pl.read_parquet(ARTIFACTS.triples).rows() if ARTIFACTS.triples.stat().st_size else []
    if not triple_rows:
        print(
            "Graph answering is skipped: there are no triples. Set knowledge.path in params.yaml to a file "
            "of (head, relation, tail) rows."
        )
        return None
    boxes = pl.read_parquet(ARTIFACTS.get_boxes(dataset))
    training_boxes = boxes.filter(pl.col("image").is_in(rows.filter(part="train")["image"].implode()))
    return GraphInputs(GraphAnswerSettings(**settings), [Triple(*row) for row in triple_rows], training_boxes)
