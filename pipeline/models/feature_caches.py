"""Provide the image features of a trained model's encoders."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import polars as pl
import torch
from torch import Tensor

from ..data.batching.collators import collate_images
from ..data.images.image_cache import ImageCache, write_image_cache
from .base import VQAModel


def create_feature_caches(
    model: VQAModel, images: pl.DataFrame, directory: Path, shared_cache: ImageCache | None = None
) -> dict[str, ImageCache]:
    """Return each encoder's features of `images`, reusing `shared_cache` unless it holds pixels."""
    return {
        name: shared_cache
        if shared_cache and name == "vision" and not encoder.config.train
        else write_image_cache(directory / name, images, encoder.config.size, encoder.compute_cached_features)
        for name, encoder in model.image_encoders.items()
    }


def create_feature_reader(
    model: VQAModel, caches: Mapping[str, ImageCache]
) -> Callable[[Sequence[str], int | None], Tensor]:
    """Return a function from image keys and a view offset to the features of the model's first encoder."""
    name, encoder = next(iter(model.image_encoders.items()))

    @torch.no_grad()
    def read_features(keys: Sequence[str], view_offset: int | None) -> Tensor:
        return encoder(collate_images(caches[name].read(keys, view_offset)).to(model.device))

    return read_features
