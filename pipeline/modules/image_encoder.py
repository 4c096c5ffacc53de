"""The interface of an image encoder. I images, S image size, P tokens, C channels."""

import zlib
from abc import ABC, abstractmethod

import numpy as np
import torch
from torch import Tensor, nn

from ..data.batching.batches import ImageBatch
from ..data.images.transforms import augment_pixels
from ..devices import supports_bf16
from .backbone_config import VisionConfig


class ImageEncoder(nn.Module, ABC):
    """Its features are one global token, followed by a square grid of patches in row-major order."""

    def __init__(self, config: VisionConfig) -> None:
        super().__init__()
        self.config = config

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @abstractmethod
    def compute_features(self, pixels: Tensor) -> Tensor:
        """Return the float32 features (I, P, C) of uint8 `pixels` (I, 3, S, S)."""

    def forward(self, images: ImageBatch) -> Tensor:
        """Return float32 features (I, P, C), computed from the pixels unless they are cached."""
        if images.features is not None:
            return images.features.float()
        assert images.pixels is not None
        return self.compute_features(images.pixels)

    def compute_cached_features(
        self,
        pixels: np.ndarray,
        view_count: int = 0,
        full_precision: bool = True,
        quantized_encoder: ImageEncoder | None = None,
    ) -> np.ndarray:
        """Return float16 features (I, 1 + view_count, P, C), used in both training and inference.

        Args:
            pixels: uint8 images (I, 3, S, S).
            view_count: The number of augmented views after the original, seeded by the image's content.
            full_precision: If false, allow reduced precision for the original view, as for augmented ones.
            quantized_encoder: Used for reduced precision, which is otherwise bfloat16 where supported.
        """
        images = torch.from_numpy(pixels)
        rngs = [np.random.default_rng(zlib.crc32(image)) for image in pixels]
        fast_encoder = quantized_encoder or self
        features = [(self if full_precision else fast_encoder)._encode_pixels(images, full_precision)]
        for _ in range(view_count):
            view = torch.cat(list(map(augment_pixels, images.split(1), rngs, strict=True)))
            features.append(fast_encoder._encode_pixels(view, full_precision=False))
        return np.stack(features, axis=1)

    @torch.no_grad()
    def _encode_pixels(self, pixels: Tensor, full_precision: bool) -> np.ndarray:
        device = self.device
        with torch.autocast(device.type, torch.bfloat16, not full_precision and supports_bf16(device)):
            return self.eval()(ImageBatch(pixels=pixels.to(device))).half().cpu().numpy()
