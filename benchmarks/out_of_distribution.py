"""Measure a model's out-of-distribution detection rate on non-medical images and on validation images.

python -m benchmarks.out_of_distribution artifacts/models/baseline-slake-0 slake
"""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import polars as pl
from matplotlib.cbook import get_sample_data
from PIL import Image, ImageDraw
from sklearn.datasets import load_sample_images

from pipeline.data.images.image_io import load_indexed_image
from pipeline.graph_answers.answerer import UNFAMILIAR_IMAGE_REASON
from pipeline.inference import VQAPipeline
from pipeline.paths import ARTIFACTS
from stages.shared.images import read_located_images

IMAGES_PER_CATEGORY = 50
WORDS = ("Patient", "Study", "Date", "Result", "Normal", "Total", "12.5", "2024-03-01", "CT", "Pending")


def create_blank_image(rng: np.random.Generator) -> Image.Image:
    gray_level = int(rng.choice([0, 255, rng.integers(256)]))
    return Image.new("L", (256, 256), gray_level).convert("RGB")


def create_noise_image(rng: np.random.Generator) -> Image.Image:
    side_pixels, channel_count = int(rng.choice([32, 128, 512])), int(rng.choice([1, 3]))
    pixels = rng.normal(rng.uniform(40, 200), rng.uniform(10, 80), (side_pixels, side_pixels, channel_count))
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8).squeeze()).convert("RGB")


def create_screenshot(rng: np.random.Generator) -> Image.Image:
    """Draw a table of words, in a light or a dark theme."""
    background_color, foreground_color = ("white", "black") if rng.random() < 0.5 else ("#101010", "#e0e0e0")
    image, font_size = Image.new("RGB", (800, 500), background_color), int(rng.integers(11, 26))
    drawing_context, has_grid = ImageDraw.Draw(image), rng.random() < 0.5
    for y in range(10, int(rng.integers(150, 500)), 2 * font_size):
        for x in range(10, 800, 7 * font_size):
            drawing_context.text(
                (x + 4, y + 4), str(rng.choice(WORDS)), foreground_color, font_size=font_size
            )
            if has_grid:
                drawing_context.rectangle((x, y, x + 7 * font_size, y + 2 * font_size), outline="gray")
    return image


def create_photograph(rng: np.random.Generator) -> Image.Image:
    """Crop one of three sample photographs, and convert half of the crops to grayscale."""
    photographs = [
        *map(Image.fromarray, load_sample_images().images),
        Image.open(str(get_sample_data("grace_hopper.jpg", asfileobj=False))),
    ]
    image = photographs[rng.integers(len(photographs))]
    side_pixels = int(rng.uniform(0.4, 1) * min(image.size))
    x, y = (int(rng.integers(side_length - side_pixels + 1)) for side_length in image.size)
    return (
        image.crop((x, y, x + side_pixels, y + side_pixels))
        .convert("L" if rng.random() < 0.5 else "RGB")
        .convert("RGB")
    )


GENERATORS: dict[str, Callable[[np.random.Generator], Image.Image]] = {
    "blank": create_blank_image,
    "noise": create_noise_image,
    "screenshot": create_screenshot,
    "photograph": create_photograph,
}


def iter_validation_images(dataset: str) -> Iterator[Image.Image]:
    rows = pl.read_parquet(ARTIFACTS.get_split_rows(dataset)).filter(part="validation")
    images = read_located_images("questions", dataset).join(rows, on="image", how="semi")
    return map(load_indexed_image, images.to_dicts())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("dataset")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    pipeline, rng = VQAPipeline(arguments.model), np.random.default_rng(arguments.seed)
    categories = {
        name: map(create_image, [rng] * IMAGES_PER_CATEGORY) for name, create_image in GENERATORS.items()
    }
    for name, images in {**categories, "validation": iter_validation_images(arguments.dataset)}.items():
        reasons = [pipeline.ask(image, "Which organ is shown?").reason or "" for image in images]
        ood_flags = [UNFAMILIAR_IMAGE_REASON in reason for reason in reasons]
        print(f"{name:12}{sum(ood_flags):4} of {len(ood_flags)} flagged ({np.mean(ood_flags):.1%})")


if __name__ == "__main__":
    main()
