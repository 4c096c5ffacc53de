"""Benchmark the project's fine-tuned models on its first test set, and the latency of common commands."""

import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from pipeline import load
from pipeline.data.batching.batches import QuestionSamples
from pipeline.data.batching.collators import collate_images
from pipeline.data.images.image_io import load_indexed_image
from pipeline.data.images.transforms import resize_to_pixels
from pipeline.evaluation.predict import create_feature_caches
from pipeline.models.prediction import BATCH_SIZE
from pipeline.paths import ARTIFACTS, get_run_name
from pipeline.postprocessing.predictor import Predictor, predict_rows
from stages.shared.images import read_located_images

from .harness import (
    ResultRow,
    Workload,
    compare_timings,
    create_result_row,
    measure_seconds,
    measure_time_and_memory,
    require,
)
from .naive import disable_optimizations
from .project import ensure_artifact, read_params, read_split_rows
from .torch_utils import DEVICE

SUBSET_SIZE = 64
LATENCY_REPETITIONS = 5


def read_test_set() -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the test rows and the image index of the project's first dataset."""
    dataset = next(iter(read_params().datasets))
    return read_split_rows(dataset, "test"), read_located_images("questions", dataset)


def iter_model_directories() -> Iterator[tuple[str, Path]]:
    """Yield the name and directory of each model of the first dataset and seed."""
    params = read_params()
    dataset = next(iter(params.datasets))
    for name in params.models:
        if params.is_scheduled(name, dataset):
            directory = ARTIFACTS.get_model(get_run_name(name, dataset, params.seeds[0]))
            yield name, ensure_artifact(directory, "card")


def run_candidate(predictor: Predictor, rows: pl.DataFrame, images: pl.DataFrame) -> list[str]:
    with TemporaryDirectory() as directory:
        used_images = images.join(rows, on="image", how="semi")
        caches = create_feature_caches(predictor.model.image_encoders, used_images, Path(directory), {})
        return [answer.answer for answer in predict_rows(predictor, caches, rows)]


def run_baseline(predictor: Predictor, rows: pl.DataFrame, images: pl.DataFrame) -> list[str]:
    answers = []
    with disable_optimizations(), ThreadPoolExecutor() as executor:
        for chunk in rows.join(images, on="image", maintain_order="left").iter_slices(BATCH_SIZE):
            loaded_images = list(executor.map(load_indexed_image, chunk.to_dicts()))
            pixels = {
                name: collate_images(
                    np.stack([resize_to_pixels(image, encoder.config.size) for image in loaded_images])
                )
                for name, encoder in predictor.model.image_encoders.items()
            }
            samples = QuestionSamples(pixels, list(range(chunk.height)), chunk["question"].to_list())
            answers += [answer.answer for answer in predictor.predict(samples)]
    return answers


def check_answers_match(actual: list[str], expected: list[str]) -> None:
    """Tolerate a few mismatches: rounding cached features to float16 can reorder nearly equal scores."""
    mismatch_count = sum(
        answer != expected_answer for answer, expected_answer in zip(actual, expected, strict=True)
    )
    require(mismatch_count <= 1 + len(actual) // 200, f"{mismatch_count} of {len(actual)} answers differ.")


def benchmark_prediction(profile: str | None) -> Iterator[ResultRow]:
    """Time each model's end-to-end inference, including image loading."""
    test_rows, images = read_test_set()
    for name, directory in iter_model_directories():
        predictor = Predictor.from_pretrained(directory, DEVICE)
        for rows in (test_rows.head(SUBSET_SIZE), test_rows):
            yield from compare_timings(
                "answer",
                f"{name}, {rows.height:,} questions",
                partial(run_candidate, predictor, rows, images),
                {"Plain": partial(run_baseline, predictor, rows, images)},
                check_answers_match,
            )


def measure_latency(label: str, workload: Workload, target_seconds: float) -> ResultRow:
    peak_mb = measure_time_and_memory(workload).peak_mb
    seconds = median(measure_seconds(workload) for _ in range(LATENCY_REPETITIONS))
    return create_result_row("waits", label, "The limit", seconds, target_seconds, peak_mb, 0)


def benchmark_latency(profile: str | None) -> Iterator[ResultRow]:
    """Time interactive operations. The baseline of each is its target latency."""
    run_command = partial(subprocess.run, check=True, capture_output=True)
    yield measure_latency("kgvqa --help", partial(run_command, ["kgvqa", "--help"]), 0.5)
    yield measure_latency("dvc repro, with nothing to do", partial(run_command, ["dvc", "repro"]), 3)
    yield measure_latency("kgvqa plan", partial(run_command, ["kgvqa", "plan"]), 3)
    test_rows, images = read_test_set()
    row = test_rows.filter(answer_type="open").join(images, on="image").sort("id").row(0, named=True)
    for name, directory in iter_model_directories():
        workload = partial(load(directory).ask, row["path"] or row["content"], row["question"], row["frame"])
        yield measure_latency(f"A warm answer from {name}", workload, 0.2)
