"""Count a model's out-of-distribution flags, on non-medical images and on the split of `score_on`.

python -m benchmarks.out_of_distribution artifacts/models/baseline-slake-0 slake
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
from matplotlib.cbook import get_sample_data
from PIL import Image, ImageDraw
from sklearn.datasets import load_sample_images

from pipeline.data.images.image_io import load_indexed_image
from pipeline.graph_answers.answerer import UNFAMILIAR_IMAGE_REASON
from pipeline.inference import VQAPipeline
from pipeline.postprocessing.question_detector import list_unfamiliar_words
from stages.shared.images import read_located_images

from .project import read_params, read_split_rows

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
    "Blank images": create_blank_image,
    "Noise": create_noise_image,
    "Screenshots of tables": create_screenshot,
    "Crops of photographs": create_photograph,
}


def count_flagged_inputs(model_directory: Path, dataset: str, split: str, seed: int) -> dict[str, str]:
    """Return the flagged and the total count of each kind of input. Only generated ones should be flagged."""
    pipeline, rng = VQAPipeline(model_directory), np.random.default_rng(seed)
    rows = read_split_rows(dataset, split)
    dataset_images = read_located_images("questions", dataset).join(rows, on="image", how="semi")
    images_by_kind = {
        name: map(create_image, [rng] * IMAGES_PER_CATEGORY) for name, create_image in GENERATORS.items()
    } | {f"Its {split} images": map(load_indexed_image, dataset_images.to_dicts())}
    flags_by_kind = {
        name: [
            UNFAMILIAR_IMAGE_REASON in (pipeline.ask(image, "Which organ is shown?").reason or "")
            for image in images
        ]
        for name, images in images_by_kind.items()
    }
    if detector := pipeline.predictor.question_detector:
        flags_by_kind[f"Its {split} questions"] = [
            bool(list_unfamiliar_words(detector, question)) for question in rows["question"]
        ]
    return {name: f"{sum(flags):,} of {len(flags):,}" for name, flags in flags_by_kind.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("dataset")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    counts = count_flagged_inputs(arguments.model, arguments.dataset, read_params().score_on, arguments.seed)
    for name, count in counts.items():
        print(f"{name}: {count} flagged")


if __name__ == "__main__":
    main()
