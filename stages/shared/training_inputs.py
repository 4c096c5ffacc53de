"""Read and fingerprint what a model is fitted on. No test row or test image contributes to either."""

from functools import partial
from pathlib import Path

import polars as pl

from pipeline.data.facts import join_facts
from pipeline.json_io import read_json
from pipeline.origin import ORIGIN_FILE
from pipeline.paths import ARTIFACTS

from ..orchestration.runner.digests import hash_files, hash_value
from ..orchestration.runner.stage import Stage
from .cache_summary import SUMMARY_FILE, read_cache_summary
from .images import read_image_index

QUESTIONS_KEY = "The training and validation set"


def read_fitting_rows(dataset: str, includes_facts: bool = False) -> pl.DataFrame:
    rows = pl.read_parquet(ARTIFACTS.get_split_rows(dataset)).filter(pl.col("part") != "test")
    return join_facts(rows, ARTIFACTS.get_facts(dataset)) if includes_facts else rows


def hash_training_input(name: str, dataset: str) -> str:
    """Return the digest of `QUESTIONS_KEY`, or of the part of the artifact `name` that training reads."""
    rows, path = read_fitting_rows(dataset), Path(name)
    images = read_image_index("questions", dataset).join(rows, on="image", how="semi").sort("image")
    if name == QUESTIONS_KEY:
        return hash_value([rows.columns, rows.rows(), images.select("image", "digest", "frame").rows()])
    if path == ARTIFACTS.get_facts(dataset):
        return hash_value(read_fitting_rows(dataset, includes_facts=True)["facts"].to_list())
    if path.name == SUMMARY_FILE:
        feature_digests = read_cache_summary(path.parent).image_digests
        return hash_value([feature_digests[image] for image in images["image"]])
    return hash_files(sorted(set(path.iterdir()) - {path / ORIGIN_FILE}))


def guard_training_inputs(stage: Stage, model: str, dataset: str) -> None:
    """Verify the inputs that `stage` depends on through the output of `fingerprint_inputs`."""
    for name, digest in read_json(ARTIFACTS.get_input_digests(model, dataset)).items():
        stage.guard_input(name, partial(hash_training_input, name, dataset), digest)
        if Path(name).name == SUMMARY_FILE:
            stage.guard_files([Path(name).parent], hash_files([Path(name).parent]))
