"""Convert pixel values of any dtype to 8 bits."""

import numpy as np

from ...errors import InputError


def scale_to_uint8(pixels: np.ndarray) -> np.ndarray:
    """Min-max scale `pixels` unless it is uint8. The dtype's range is too wide for 12-bit data in 16 bits."""
    if pixels.dtype == np.uint8:
        return pixels
    values = pixels.astype(np.float32)
    finite_values = values[np.isfinite(values)]
    if not finite_values.size:
        raise InputError("has no finite pixel value")
    minimum, maximum = finite_values.min(), finite_values.max()
    if minimum == maximum:
        return np.full(pixels.shape, 128, np.uint8)
    np.nan_to_num(values, copy=False, nan=minimum.item(), neginf=minimum.item(), posinf=maximum.item())
    return np.rint((values - minimum) / (maximum - minimum) * 255).astype(np.uint8)
