"""Encode a sample of the training images, to fit feature statistics."""

import math
from collections.abc import Callable

import numpy as np
import polars as pl
import torch
from torch import Tensor

from ..data.batching.collators import collate_images
from .image_encoder import ImageEncoder

MAX_IMAGES = 512
BATCH_SIZE = 16


@torch.no_grad()
def sample_image_features(
    encoder: ImageEncoder,
    rows: pl.DataFrame,
    read_images: Callable[[pl.DataFrame], np.ndarray],
    reduce_features: Callable[[Tensor], Tensor] = torch.detach,
) -> Tensor:
    """Return the reduced features of up to MAX_IMAGES distinct images, evenly spaced in `rows`."""
    rows = rows.unique("image", keep="first", maintain_order=True)
    chunks = rows.gather_every(math.ceil(rows.height / MAX_IMAGES)).iter_slices(BATCH_SIZE)
    batches = (collate_images(read_images(chunk)).to(encoder.device) for chunk in chunks)
    return torch.cat([reduce_features(encoder.eval()(batch)).cpu() for batch in batches])
