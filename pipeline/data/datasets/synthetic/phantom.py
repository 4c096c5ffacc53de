"""Render a case as a phantom image. The modality sets the intensities, and the region sets the shapes."""

import math
from dataclasses import dataclass
from random import Random

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from .cases import Case

IMAGE_SIZE = 168
LESION_RADIUS = 0.088
LESION_Y_OFFSETS = (-0.2, 0.0, 0.2)

BoundingBox = tuple[float, float, float, float]


@dataclass(frozen=True)
class ModalityStyle:
    """The gray level of each tissue type, the Gaussian blur radius and the noise standard deviation."""

    air_gray_level: int
    tissue_gray_level: int
    organ_gray_level: int
    bone_gray_level: int
    blur_radius: float
    noise_std: float


MODALITY_STYLES = {
    "CT": ModalityStyle(
        air_gray_level=0,
        tissue_gray_level=85,
        organ_gray_level=125,
        bone_gray_level=255,
        blur_radius=0.4,
        noise_std=1,
    ),
    "MRI": ModalityStyle(
        air_gray_level=0,
        tissue_gray_level=205,
        organ_gray_level=150,
        bone_gray_level=50,
        blur_radius=1.0,
        noise_std=3,
    ),
    "X-ray": ModalityStyle(
        air_gray_level=235,
        tissue_gray_level=160,
        organ_gray_level=110,
        bone_gray_level=250,
        blur_radius=2.2,
        noise_std=1,
    ),
    "ultrasound": ModalityStyle(
        air_gray_level=45,
        tissue_gray_level=95,
        organ_gray_level=135,
        bone_gray_level=210,
        blur_radius=1.0,
        noise_std=24,
    ),
}


class Canvas:
    """A drawing surface with normalized coordinates (-0.5 to 0.5) and a random offset and scale."""

    def __init__(self, image: Image.Image, rng: Random) -> None:
        self.draw = ImageDraw.Draw(image)
        self.center = [IMAGE_SIZE * rng.uniform(0.47, 0.53) for _ in "xy"]
        self.scale = [IMAGE_SIZE * rng.uniform(0.9, 1.02) for _ in "xy"]

    def transform_point(self, x: float, y: float) -> tuple[float, float]:
        return self.center[0] + x * self.scale[0], self.center[1] + y * self.scale[1]

    def get_box(self, x: float, y: float, radius_x: float, radius_y: float) -> BoundingBox:
        return *self.transform_point(x - radius_x, y - radius_y), *self.transform_point(
            x + radius_x, y + radius_y
        )

    def draw_ellipse(self, x: float, y: float, radius_x: float, radius_y: float, fill: int) -> None:
        self.draw.ellipse(self.get_box(x, y, radius_x, radius_y), fill)

    def draw_polygon(self, points: list[tuple[float, float]], fill: int) -> None:
        self.draw.polygon([self.transform_point(*point) for point in points], fill)

    def draw_mirrored_polygon(self, points: list[tuple[float, float]], fill: int) -> None:
        self.draw_polygon(points + [(-x, y) for x, y in reversed(points)], fill)


def draw_phantom(case: Case, rng: Random) -> tuple[Image.Image, list[BoundingBox]]:
    """Return the image and the bounding box (left, top, right, bottom) of each lesion."""
    style = MODALITY_STYLES[case.modality.name]
    image = Image.new("L", (IMAGE_SIZE, IMAGE_SIZE), style.air_gray_level)
    canvas = Canvas(image, rng)
    REGION_RENDERERS[case.region.name](canvas, style)
    image.paste(_add_texture(image, style, rng))

    boxes = []
    for y in sorted(rng.sample(LESION_Y_OFFSETS, case.lesion_count)):
        x = rng.uniform(0.16, 0.21) * (1 if case.side == "left" else -1)
        _draw_lesion(canvas, case.lesion.name, x, y)
        boxes.append(canvas.get_box(x, y, LESION_RADIUS, LESION_RADIUS))
    canvas.draw.text(
        (2, IMAGE_SIZE - 11), "SYNTHETIC", fill=255 if style.air_gray_level < 128 else 0, font_size=8
    )
    return image, boxes


def _draw_head(canvas: Canvas, style: ModalityStyle) -> None:
    canvas.draw_ellipse(0, 0, 0.39, 0.47, style.bone_gray_level)
    canvas.draw_ellipse(0, 0, 0.34, 0.42, style.tissue_gray_level)
    for x in (-0.155, 0.155):
        canvas.draw_ellipse(x, 0, 0.145, 0.34, style.organ_gray_level)


def _draw_chest(canvas: Canvas, style: ModalityStyle) -> None:
    canvas.draw_mirrored_polygon(
        [(0.08, -0.48), (0.1, -0.4), (0.46, -0.35), (0.4, 0.44)], style.tissue_gray_level
    )
    for x in (-0.2, 0.2):
        canvas.draw_ellipse(x, 0.02, 0.15, 0.33, style.organ_gray_level)
    for y in (-0.27, -0.13, 0.01, 0.15, 0.29):
        canvas.draw_mirrored_polygon(
            [(0.02, y - 0.03), (0.39, y + 0.03), (0.39, y + 0.06), (0.02, y)], style.bone_gray_level
        )


def _draw_abdomen(canvas: Canvas, style: ModalityStyle) -> None:
    canvas.draw_ellipse(0, 0, 0.49, 0.36, style.tissue_gray_level)
    for x_sign in (-1, 1):
        canvas.draw_ellipse(x_sign * 0.23, 0, 0.16, 0.26, style.organ_gray_level)
        canvas.draw_ellipse(x_sign * 0.08, 0, 0.07, 0.08, style.tissue_gray_level)
    canvas.draw_mirrored_polygon([(0.06, 0.2), (0.01, 0.33)], style.bone_gray_level)


def _draw_pelvis(canvas: Canvas, style: ModalityStyle) -> None:
    canvas.draw_mirrored_polygon(
        [(0.49, -0.38), (0.32, 0.2), (0.36, 0.45), (0.1, 0.45), (0, 0.3)], style.tissue_gray_level
    )
    canvas.draw_mirrored_polygon(
        [(0, -0.12), (0.2, -0.34), (0.43, -0.3), (0.24, 0.3), (0, 0.22)], style.bone_gray_level
    )
    canvas.draw_mirrored_polygon(
        [(0, -0.05), (0.21, -0.28), (0.36, -0.26), (0.21, 0.24), (0, 0.17)], style.organ_gray_level
    )


REGION_RENDERERS = {
    "head": _draw_head,
    "chest": _draw_chest,
    "abdomen": _draw_abdomen,
    "pelvis": _draw_pelvis,
}


def _draw_lesion(canvas: Canvas, name: str, x: float, y: float) -> None:
    def draw_disc(scale: float, fill: int) -> None:
        canvas.draw_ellipse(x, y, scale * LESION_RADIUS, scale * LESION_RADIUS, fill)

    def draw_star(scale: float, fill: int) -> None:
        radii = [scale * LESION_RADIUS * factor for factor in (1.0, 0.35) * 6]
        vertices = [(radius, math.tau * i / len(radii)) for i, radius in enumerate(radii)]
        canvas.draw_polygon(
            [(x + radius * math.sin(angle), y + radius * math.cos(angle)) for radius, angle in vertices], fill
        )

    match name:
        case "tumor":
            draw_disc(1.05, 0)
            draw_disc(0.95, 255)
        case "cyst":
            draw_disc(1.0, 0)
        case "abscess":
            for scale, fill in ((1.05, 0), (0.8, 255), (0.45, 0)):
                draw_disc(scale, fill)
        case "calcification":
            draw_star(1.5, 0)
            draw_star(1.1, 255)


def _add_texture(image: Image.Image, style: ModalityStyle, rng: Random) -> Image.Image:
    """Add the modality's blur and noise, and low-frequency noise so that equal cases are not duplicates."""
    noise_rng = np.random.default_rng(rng.getrandbits(32))

    def sample_noise(grid_size: int) -> np.ndarray:
        noise = Image.fromarray(noise_rng.standard_normal((grid_size, grid_size), dtype=np.float32))
        return np.asarray(noise.resize(image.size, Image.Resampling.BICUBIC))

    pixels = np.asarray(image.filter(ImageFilter.GaussianBlur(style.blur_radius)))
    pixels = (
        pixels
        + 7 * sample_noise(14) * (np.asarray(image) != style.air_gray_level)
        + style.noise_std * sample_noise(IMAGE_SIZE // 2)
    )
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
