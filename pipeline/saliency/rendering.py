"""Render heatmaps as image overlays."""

import math
from base64 import b64encode
from collections.abc import Mapping
from io import BytesIO

import numpy as np
from PIL import Image, ImageDraw, ImageOps

PANEL_SIZE = 384
TITLE_HEIGHT = 28
COLUMN_COUNT = 4
OPACITY = 0.6
COLOR_KEY_SIZE = (160, 12)
GRAD_CAM_DESCRIPTION = (
    "Grad-CAM shows the regions that raise the network's score for the answer, relative to the highest in "
    "the image. It is not evidence of a finding."
)


def render_overlay(image: Image.Image, heatmap: np.ndarray, size: int = PANEL_SIZE) -> Image.Image:
    """Resize `image` to fit `size` × `size`, and overlay `heatmap`: transparent (0), red, yellow (1)."""
    width, height = (max(1, round(side * size / max(image.size))) for side in image.size)
    image = image.resize((width, height))
    intensity = Image.fromarray((255 * heatmap).round().astype(np.uint8))
    intensity = intensity.resize(image.size, Image.Resampling.BICUBIC)
    colors = ImageOps.colorize(intensity, black="#7a0177", mid="#f03b20", white="#ffee33")
    return Image.composite(colors, image, intensity.point(lambda value: round(OPACITY * value)))


def render_color_key() -> Image.Image:
    """Return the overlay of a heatmap from 0 (left) to 1 (right) on a gray image."""
    width = COLOR_KEY_SIZE[0]
    return render_overlay(Image.new("RGB", COLOR_KEY_SIZE, "#606060"), np.linspace(0, 1, width)[None], width)


def format_color_key() -> str:
    """Return the labeled color key as an HTML fragment with an embedded image."""
    buffer = BytesIO()
    render_color_key().save(buffer, "PNG")
    source = f"data:image/png;base64,{b64encode(buffer.getvalue()).decode()}"
    image = f'<img alt="Color key: no tint, then red, then yellow" src="{source}">'
    return f'<span class="color-key">Low {image} High</span>'


def render_panels(image: Image.Image, heatmaps: Mapping[str, np.ndarray]) -> Image.Image:
    """Return a grid with the original image, and then each heatmap under its title."""
    overlays = [(title, render_overlay(image, heatmap)) for title, heatmap in heatmaps.items()]
    overlays.insert(0, ("", render_overlay(image, np.zeros((1, 1)))))
    width, height = overlays[0][1].width, overlays[0][1].height + TITLE_HEIGHT
    row_count = math.ceil(len(overlays) / COLUMN_COUNT)
    canvas = Image.new("RGB", (width * min(len(overlays), COLUMN_COUNT), height * row_count), "white")
    for index, (title, overlay) in enumerate(overlays):
        panel = ImageOps.expand(overlay, (0, TITLE_HEIGHT, 0, 0), "white")
        ImageDraw.Draw(panel).text((6, 5), title, "black", font_size=15)
        canvas.paste(panel, (index % COLUMN_COUNT * width, index // COLUMN_COUNT * height))
    return canvas
