"""A memory-mapped array of image features or pixels, with one or more views of each image."""

import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from tqdm import tqdm

from ...json_io import read_json, write_json
from .image_io import load_indexed_image
from .transforms import resize_to_pixels

ARRAY_FILE, KEYS_FILE = "images.npy", "keys.json"
BATCH_SIZE = 16


class ImageCache:
    def __init__(self, directory: Path) -> None:
        self.path = directory / ARRAY_FILE
        self.key_to_row = {key: row for row, key in enumerate(read_json(directory / KEYS_FILE))}

    def read(self, keys: Sequence[str], view_offset: int | None = None) -> np.ndarray:
        """Return view 0 (unaugmented) for each key, or a view chosen by the key and `view_offset`."""
        # A new mapping for each call keeps the process's resident memory constant.
        array, rows = np.load(self.path, mmap_mode="r"), np.array([self.key_to_row[key] for key in keys])
        if view_offset is None:
            return array[rows, 0]
        # The view is independent of the row, and therefore of which other images the cache holds.
        return array[rows, [(zlib.crc32(key.encode()) + view_offset) % array.shape[1] for key in keys]]


def load_pixels(row: dict[str, Any], size: int) -> np.ndarray:
    """Return the uint8 pixels (3, size, size) of a `row` of an image index."""
    return resize_to_pixels(load_indexed_image(row), size)


def write_image_cache(
    directory: Path, images: pl.DataFrame, size: int, encode_images: Callable[[np.ndarray], np.ndarray] | None
) -> ImageCache:
    """Cache every readable image of the index `images`.

    Args:
        directory: The output directory.
        images: An image index, joined with its file locations.
        size: The side length that images are resized to.
        encode_images: Maps pixels (I, 3, S, S) to features (I, views, P, C). If None, the pixels are cached.
    """
    images = images.filter(pl.col("problem").is_null())
    write_json(directory / KEYS_FILE, images["image"].to_list())
    progress_bar = tqdm(total=images.height, desc="Images", unit="image", disable=None)
    with (directory / ARRAY_FILE).open("wb") as file, ThreadPoolExecutor() as pool, progress_bar:
        for batch in images.iter_slices(BATCH_SIZE):
            pixels = np.stack(list(pool.map(partial(load_pixels, size=size), batch.to_dicts())))
            array = encode_images(pixels) if encode_images else pixels[:, None]
            if not file.tell():
                shape = (images.height, *array.shape[1:])
                header = {"descr": array.dtype.str, "fortran_order": False, "shape": shape}
                np.lib.format.write_array_header_1_0(file, header)
            file.write(array.tobytes())
            progress_bar.update(batch.height)
    return ImageCache(directory)
