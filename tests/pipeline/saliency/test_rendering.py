import numpy as np
import pytest
from PIL import Image

from pipeline.saliency.rendering import render_overlay


@pytest.mark.parametrize(
    ("size", "expected_size"), [((2, 3000), (1, 384)), ((3000, 2), (384, 1)), ((40, 30), (384, 288))]
)
def test_overlay_fits_panel_with_at_least_one_pixel(size, expected_size):
    assert render_overlay(Image.new("RGB", size), np.eye(2)).size == expected_size
