"""Convert the bounding boxes of named entities from pixels to fractions of the displayed image."""

import logging
import math
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from ..images.image_io import load_indexed_image
from ..tables.table_io import normalize_text

if TYPE_CHECKING:  # `check` imports this module at every run, so polars is imported on first use.
    import polars as pl

BOX_SCHEMA: dict[str, type] = {"image": str, "name": str} | dict.fromkeys(
    ["left", "top", "right", "bottom"], float
)
MAX_OVERFLOW = 0.05  # A box is clipped if it extends beyond the image by at most this fraction.

logger = logging.getLogger(__name__)


class BoxAnnotation(NamedTuple):
    """The unvalidated boxes of one image.

    Attributes:
        image: The image's key.
        location: The file and line, for warnings.
        content: `{name: [x, y, width, height]}` in pixels, or a list of such mappings.
    """

    image: str
    location: str
    content: Any


def build_box_table(annotations: Iterable[BoxAnnotation], images: pl.DataFrame) -> pl.DataFrame:
    """Return the distinct boxes of the decodable images, in `BOX_SCHEMA`.

    Boxes are optional, so an invalid one is skipped with a warning.

    Args:
        images: The image index.
    """
    import polars as pl

    usable_images = {row["image"]: row for row in images.iter_rows(named=True) if not row["problem"]}
    sizes: dict[str, tuple[int, int]] = {}
    rows, invalid_locations = set(), []
    for image, location, content in annotations:
        if not content or image not in usable_images:
            continue
        if image not in sizes:
            sizes[image] = load_indexed_image(usable_images[image]).size
        for name, coordinates in _iter_entries(content):
            if name and (box := _convert_box(coordinates, *sizes[image])):
                rows.add((image, name, *box))
            else:
                invalid_locations.append(location)
    if invalid_locations:
        logger.warning(
            'Invalid boxes were skipped: %d, the first in %s. Write [{"liver": [x, y, width, height]}], in '
            "pixels and inside the image.",
            *(len(invalid_locations), invalid_locations[0]),
        )
    return pl.DataFrame(sorted(rows), schema=BOX_SCHEMA, orient="row")


def _iter_entries(content: Any) -> Iterator[tuple[str, Any]]:
    """Yield each (name, coordinates). The name is empty for an element that is not a mapping."""
    for element in content if isinstance(content, list) else [content]:
        for name, coordinates in element.items() if isinstance(element, dict) else [("", element)]:
            if coordinates is not None:  # A Parquet struct has a null for each name of the other rows.
                yield normalize_text(str(name)), coordinates


def _convert_box(coordinates: Any, image_width: int, image_height: int) -> tuple[float, ...] | None:
    """Return (left, top, right, bottom) as fractions, or None if `coordinates` is not a box on the image."""
    try:
        x, y, width, height = map(float, coordinates if isinstance(coordinates, list | tuple) else ())
    except TypeError, ValueError:
        return None
    edges = x / image_width, y / image_height, (x + width) / image_width, (y + height) / image_height
    is_inside = all(math.isfinite(edge) and -MAX_OVERFLOW <= edge <= 1 + MAX_OVERFLOW for edge in edges)
    # A size of at most one pixel indicates coordinates that are already fractions.
    if not is_inside or max(width, height) <= 1:
        return None
    left, top, right, bottom = (min(max(edge, 0.0), 1.0) for edge in edges)
    return (left, top, right, bottom) if left < right and top < bottom else None
