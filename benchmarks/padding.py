"""Count the shapes and the padding of one epoch of compiled training, on the project's data.

python -m benchmarks.padding [PROFILE]
"""

import argparse
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from pipeline.data.batching.batches import IGNORE_INDEX, map_tensors
from pipeline.data.batching.packing import PADDING
from pipeline.modules.vision_encoder import VisionEncoder
from pipeline.training.micro_batches import MicroBatchDataset

from .training_setup import SECTION_NAMES, create_training_setup


@dataclass(frozen=True)
class BlankImageCache:
    """Return blank features with the encoder's token count, since only shapes matter."""

    token_count: int

    def read(self, keys: list[str], view_offset: int | None = None) -> np.ndarray:
        return np.zeros((len(keys), self.token_count, 1), np.float16)


def count_tokens(batch: Any) -> Counter[str]:
    """Count the positions of `batch`: in images, in texts, and in texts without any padding."""
    images = batch.images.values() if isinstance(batch.images, dict) else [batch.images]
    masks = [targets.labels != IGNORE_INDEX for targets in getattr(batch, "decoder_targets", [])]
    if sequences := getattr(batch, "sequences", None):
        masks.append(sequences.prefix_indices != PADDING)
    if questions := getattr(batch, "questions", None):
        masks.append(questions.attention_mask)
    if hasattr(batch, "concept_mask"):
        masks.append(batch.concept_mask)
    return Counter(
        image=sum(image_batch.features.numel() for image_batch in images),
        text=sum(mask.numel() for mask in masks),
        unpadded_text=sum(int(mask.sum()) for mask in masks),
    )


def get_shapes(batch: Any) -> tuple[Any, ...]:
    shapes: list[Any] = []
    map_tensors(batch, lambda tensor, _: shapes.append(tensor.shape) or tensor)  # type: ignore[func-returns-value]
    return tuple(shapes)


def print_padding(section_name: str, profile: str | None, directory: Path) -> None:
    setup = create_training_setup(section_name, profile, directory)
    encoders = {
        name: child for name, child in setup.model.named_children() if isinstance(child, VisionEncoder)
    }
    caches = {name: BlankImageCache(encoder.token_count) for name, encoder in encoders.items()}
    eager_dataset, compiled_dataset = (
        MicroBatchDataset(setup.create_epoch_task(caches, is_compiled), setup.config.accumulate, 1, 0)
        for is_compiled in (False, True)
    )
    sampler = eager_dataset.task.sampler
    compiled_dataset = compiled_dataset.fit_shapes(setup.config.get_total_steps(sampler.row_count))
    # A late epoch, because the shapes were fitted on the first steps.
    steps = range(1000 * sampler.steps_per_epoch, 1001 * sampler.steps_per_epoch)
    eager_batches, padded_batches = (
        [batch for step in steps for batch in dataset[step]] for dataset in (eager_dataset, compiled_dataset)
    )
    eager, padded = (
        sum(map(count_tokens, batches), Counter[str]()) for batches in (eager_batches, padded_batches)
    )
    eager_shapes, padded_shapes = (
        len(set(map(get_shapes, batches))) for batches in (eager_batches, padded_batches)
    )
    total_padding = (padded["image"] + padded["text"]) / (eager["image"] + eager["unpadded_text"]) - 1
    text_padding = padded["text"] / eager["unpadded_text"] - 1
    print(
        f"{section_name:10}{len(padded_batches):8}{eager_shapes:14}{padded_shapes:15}"
        f"{total_padding:+12.1%}{text_padding:+13.1%}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("profile", nargs="?", help="by default, the project's")
    profile = parser.parse_args().profile
    print("Model      Batches  Eager shapes  Padded shapes  All tokens  Text tokens")
    for section_name in SECTION_NAMES:
        with TemporaryDirectory() as directory:
            print_padding(section_name, profile, Path(directory))


if __name__ == "__main__":
    main()
