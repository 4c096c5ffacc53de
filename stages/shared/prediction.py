"""Run a saved model on a split, for `predict` and `predict_transfer`."""

from pathlib import Path

import polars as pl

from pipeline.data.splits.folds import concat_folds, partition_by_fold
from pipeline.devices import select_device
from pipeline.evaluation.predict import write_predictions
from pipeline.json_io import read_json, write_json
from pipeline.paths import ARTIFACTS, get_fold_name
from pipeline.postprocessing.predictor import Predictor

from ..orchestration.runner.digests import hash_directory, hash_value
from .image_caches import open_image_caches
from .images import read_located_images


def predict_split(model_run: str, dataset: str, split: str, device: str, output_directory: Path) -> None:
    """Write the predictions for `split`. With folds, each fold's model predicts only that fold's rows."""
    rows_by_fold = partition_by_fold(pl.read_parquet(ARTIFACTS.get_split_rows(dataset)).filter(part=split))
    directories = {
        fold: output_directory if fold is None else output_directory / get_fold_name(fold)
        for fold in rows_by_fold
    }
    for fold, rows in rows_by_fold.items():
        model_directory = ARTIFACTS.get_fitted_model(model_run, fold)
        predictor = Predictor.from_pretrained(model_directory, select_device(device))
        write_predictions(
            predictor,
            rows,
            read_located_images("questions", dataset),
            open_image_caches(dataset, predictor.model.kind),
            hash_directory(model_directory),
            directories[fold],
        )
    if None not in directories:
        merge_fold_predictions(directories, output_directory)


def merge_fold_predictions(directories: dict[int | None, Path], output_directory: Path) -> None:
    """Concatenate the folds' predictions with a `fold` column, and combine their summaries."""
    outputs = {fold: pl.read_parquet(path / "predictions.parquet") for fold, path in directories.items()}
    concat_folds(outputs).write_parquet(output_directory / "predictions.parquet")
    summaries = pl.DataFrame([read_json(path / "summary.json") for path in directories.values()])
    summary = summaries.select(pl.col("gigaflops").mean(), pl.col(pl.Boolean).any()).row(0, named=True)
    model_digest = hash_value(summaries["model_digest"].to_list())
    write_json(output_directory / "summary.json", summary | {"model_digest": model_digest})
