"""Build encoded images, question rows and image indexes for tests."""

import io
from random import Random

import numpy as np
import polars as pl
from PIL import Image

from pipeline.data.images.deduplication import SIGNATURE_SIZE
from pipeline.data.images.image_index import IMAGE_INDEX_SCHEMA

TEXT_COLUMNS = ("id", "image", "question", "answer", "part", "edition")
OPTIONAL_COLUMNS = ("rewording", "question_frame", "patient", "fact")


def encode_image(image, format="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def generate_png(seed=0):
    return encode_image(Image.fromarray(np.random.default_rng(seed).integers(0, 256, (24, 32), np.uint8)))


def create_dataset(rows):
    """Return question rows and their image index, without the `path` and `content` columns.

    The images `a` and `a#2` are duplicates, and an image whose name starts with `missing` has no file.
    """
    defaults = {"answer": "yes", "edition": "official"}
    rows = [{"id": str(i), "question": f"Question {i}?", **defaults, **row} for i, row in enumerate(rows)]
    images = [_create_index_row(name) for name in sorted({row["image"] for row in rows})]
    return (
        pl.DataFrame(rows, dict.fromkeys((*TEXT_COLUMNS, *OPTIONAL_COLUMNS), pl.String)),
        pl.DataFrame(images, IMAGE_INDEX_SCHEMA).drop("path", "content"),
    )


def _create_index_row(name):
    if name.startswith("missing"):
        return {"image": name, "problem": "missing"}
    return {
        "image": name,
        "digest": name,
        "signature": Random(name.split("#")[0]).randbytes(SIGNATURE_SIZE**2),
    }
