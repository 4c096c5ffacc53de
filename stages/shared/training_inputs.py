"""Read and fingerprint what a model is fitted on. No test row or test image contributes to either."""

from functools import partial
from pathlib import Path

import polars as pl

from pipeline.json_io import read_json
from pipeline.origin import ORIGIN_FILE
from pipeline.paths import ARTIFACTS

from ..orchestration.runner.digests import hash_files, hash_value
from ..orchestration.runner.stage import Stage
from .cache_summary import read_cache_summary
from .images import read_image_index

QUESTIONS_KEY = "The training and validation set"


def read_fitting_rows(dataset: str) -> pl.DataFrame:
    return pl.read_parquet(ARTIFACTS.get_split_rows(dataset)).filter(pl.col("part") != "test")


def hash_questions(dataset: str) -> str:
    """Return a digest of the training and validation rows, their images and their cached features."""
    rows = read_fitting_rows(dataset)
    images = read_image_index("questions", dataset).join(rows, on="image", how="semi").sort("image")
    feature_digests = read_cache_summary(ARTIFACTS.get_image_cache("questions", dataset)).image_digests
    return hash_value(
        [
            rows.columns,
            rows.rows(),
            images.select("image", "digest", "frame").rows(),
            [feature_digests[image] for image in images["image"]],
        ]
    )


def hash_artifact(directory: Path) -> str:
    """Return the digest of `directory` without its origin.json, which no training reads."""
    return hash_files(sorted(set(directory.iterdir()) - {directory / ORIGIN_FILE}))


def guard_training_inputs(stage: Stage, model: str, dataset: str) -> None:
    """Verify the inputs that `stage` depends on through the output of `fingerprint_inputs`."""
    for name, digest in read_json(ARTIFACTS.get_input_digests(model, dataset)).items():
        is_questions = name == QUESTIONS_KEY
        compute_digest = (
            partial(hash_questions, dataset) if is_questions else partial(hash_artifact, Path(name))
        )
        stage.guard_input(name, compute_digest, digest)
    cache_files = [ARTIFACTS.get_image_cache("questions", dataset)]
    stage.guard_files(cache_files, hash_files(cache_files))
