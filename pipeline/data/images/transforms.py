"""Resize and augment images. No transform crops or flips: either could change the correct answer."""

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

MAX_ROTATION = 0.15  # radians
MAX_ZOOM = 0.1  # fraction of the image size
MAX_SHIFT = 0.08  # fraction of half the image size
MAX_CONTRAST = 0.2  # fraction of each pixel value


def resize_to_pixels(image: Image.Image, size: int) -> np.ndarray:
    """Return uint8 pixels (3, size, size), without preserving the aspect ratio."""
    return np.array(image.resize((size, size), Image.Resampling.BICUBIC)).transpose(2, 0, 1).copy()


def augment_pixels(pixels: Tensor, rng: np.random.Generator) -> Tensor:
    """Apply a random rotation, zoom, shift and contrast change to each uint8 image (I, 3, S, S)."""
    rotation, zoom, x, y, contrast = torch.from_numpy(rng.uniform(-1, 1, (5, len(pixels)))).float()
    scale, angle = 1 + MAX_ZOOM * zoom, MAX_ROTATION * rotation
    cos, sin = scale * angle.cos(), scale * angle.sin()
    affine_matrices = torch.stack([cos, -sin, MAX_SHIFT * x, sin, cos, MAX_SHIFT * y], dim=1).view(-1, 2, 3)
    grid = F.affine_grid(affine_matrices, list(pixels.shape), align_corners=False)
    transformed_pixels = F.grid_sample(pixels.float(), grid, align_corners=False)
    return (transformed_pixels * (1 + MAX_CONTRAST * contrast).view(-1, 1, 1, 1)).round().clamp(0, 255).byte()
