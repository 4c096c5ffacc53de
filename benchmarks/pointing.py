"""Measure pointing-game accuracy: the fraction of heatmap maxima in the queried label's SLAKE bounding box.

Run `python -m benchmarks.pointing MODEL_DIR` in a project whose params.yaml has SLAKE. It uses the split
that `score_on` selects, and only questions that mention exactly one label, which has a box in their image.
"""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Annotated

import numpy as np
import polars as pl
import typer
from PIL import Image

from pipeline.data.batching.collators import load_question_samples
from pipeline.data.images.image_cache import ImageCache
from pipeline.evaluation.bootstrap import compute_bootstrap_interval
from pipeline.json_io import read_json
from pipeline.paths import ARTIFACTS
from pipeline.postprocessing.predictor import Predictor
from pipeline.saliency.grad_cam import compute_attribution
from stages.shared.images import read_located_images

from .project import read_params, read_split_rows

Box = tuple[float, ...]  # left, top, right and bottom, as fractions of the image size
IMAGE_CENTER = np.array([0.5, 0.5])


def read_boxes(image_file: Path) -> dict[str, list[Box]]:
    """Return the image's boxes by label. "lung" includes the boxes of "left lung" and "right lung"."""
    boxes, image_size = defaultdict(list), Image.open(image_file).size
    for entry in read_json(image_file.with_name("detection.json")):
        for label, (x, y, width, height) in entry.items():
            for name in {label.lower(), re.sub("^(left|right) ", "", label.lower())}:
                boxes[name].append(
                    tuple(np.array([x, y, x + width, y + height]) / (*image_size, *image_size))
                )
    return boxes


def find_unique_label(question: str, labels: set[str]) -> str | None:
    """Return the label in `question` if there is exactly one, preferring the longest match."""
    pattern = "|".join(map(re.escape, sorted(labels, key=len, reverse=True)))
    matches = set(re.findall(rf"\b({pattern})s?\b", question.lower()))
    return matches.pop() if len(matches) == 1 else None


def contains_point(boxes: list[Box], point: np.ndarray) -> bool:
    return any((box[:2] <= point).all() and (point <= box[2:]).all() for box in boxes)


def compute_patch_centers(grid_size: int) -> np.ndarray:
    """Return the center (x, y) of each patch, in row-major order."""
    return (np.indices((grid_size, grid_size))[::-1].reshape(2, -1).T + 0.5) / grid_size


def compute_pointing_scores(model_directory: Path, dataset: str, split: str) -> pl.DataFrame:
    """Return each question's image, and the score from 0 to 1 of each heatmap and of two baselines."""
    predictor = Predictor.from_pretrained(model_directory)
    graph_answerer, predictor = (
        predictor.graph_answerer,
        replace(predictor, reranker=None, graph_answerer=None),
    )
    encoders = predictor.model.image_encoders
    if list(encoders) != ["vision"] or encoders["vision"].config.train:
        raise SystemExit(f"{model_directory}: cached image features are required, as in the cpu profile.")
    caches = {"vision": ImageCache(ARTIFACTS.get_image_cache("questions", dataset))}
    images = read_located_images("questions", dataset).filter(pl.col("problem").is_null())
    boxes_by_image = {image: read_boxes(Path(path)) for image, path in images.select("image", "path").rows()}
    labels, scores = set().union(*boxes_by_image.values()), []
    for image, question in read_split_rows(dataset, split).select("image", "question").rows():
        label = find_unique_label(question, labels) or ""
        if boxes := boxes_by_image[image].get(label):
            samples = load_question_samples(caches, [image], [question])
            batch = predictor.collator(replace(samples, answers=[predictor.predict(samples)[0].answer]))
            heatmap = compute_attribution(predictor.model, batch).heatmap
            heatmaps = {"Grad-CAM peak": heatmap}
            if graph_answerer:
                features = encoders["vision"](samples.images["vision"])
                heatmaps["Entity map peak"] = graph_answerer.locate_entity(features, label).numpy()
            row: dict[str, str | float] = {"image": image}
            for name, heatmap_values in heatmaps.items():
                row[name] = float(
                    contains_point(boxes, compute_patch_centers(len(heatmap_values))[heatmap_values.argmax()])
                )
            row["Image center"] = float(contains_point(boxes, IMAGE_CENTER))
            row["Random patch"] = fmean(
                contains_point(boxes, xy) for xy in compute_patch_centers(len(heatmap))
            )
            scores.append(row)
    return pl.DataFrame(scores)


def format_pointing_scores(scores: pl.DataFrame) -> dict[str, str]:
    """Return the percentage and 95% interval of each point in the result of `compute_pointing_scores`."""
    cells = {}
    for column in scores.drop("image"):
        interval = compute_bootstrap_interval(scores["image"], column) or (np.nan, np.nan)
        cells[column.name] = "{:.1f} ({:.1f}–{:.1f})".format(100 * column.to_numpy().mean(), *interval)
    return cells


def main(model_dirs: Annotated[list[Path], typer.Argument(help="Directories in artifacts/models/.")]) -> None:
    split = read_params().score_on
    for directory in model_dirs:
        dataset = directory.name.split("-", 1)[1].rsplit("-", 1)[0]
        scores = compute_pointing_scores(directory, dataset, split)
        print(f"{directory.name}: pointing accuracy in percent, on {scores.height} {split} questions")
        for name, cell in format_pointing_scores(scores).items():
            print(f"  {name}: {cell}")


if __name__ == "__main__":
    typer.run(main)
