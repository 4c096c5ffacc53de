"""Provide the image features of trained encoders."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import polars as pl
import torch
from torch import Tensor

from ..data.batching.collators import collate_images
from ..data.images.image_cache import ImageCache, write_image_cache
from ..modules.image_encoder import ImageEncoder


def create_feature_caches(
    encoders: Mapping[str, ImageEncoder],
    images: pl.DataFrame,
    directory: Path,
    existing_caches: Mapping[str, ImageCache],
) -> dict[str, ImageCache]:
    """Return each encoder's features of `images`, reusing its existing cache unless that holds pixels."""
    return {
        name: existing_caches[name]
        if name in existing_caches and not encoder.config.train
        else write_image_cache(directory / name, images, encoder.config.size, encoder.compute_cached_features)
        for name, encoder in encoders.items()
    }


def create_feature_reader(
    encoders: Mapping[str, ImageEncoder], caches: Mapping[str, ImageCache]
) -> Callable[[Sequence[str], int | None], Tensor]:
    """Return a function from image keys and a view offset to the features of the first of `encoders`."""
    name, encoder = next(iter(encoders.items()))

    @torch.no_grad()
    def read_features(keys: Sequence[str], view_offset: int | None) -> Tensor:
        return encoder(collate_images(caches[name].read(keys, view_offset)).to(encoder.device))

    return read_features
