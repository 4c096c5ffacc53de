"""Resolve image references, and build the index of a source's images."""

import ntpath
import os
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from ...errors import InputError
from ..tables.table_io import Row
from .image_io import ImageDecoder, compute_digest, read_image_file

if TYPE_CHECKING:  # `check` imports this module at every run, so polars is imported on first use
    import polars as pl

# Only `path` and `content` depend on where the images are stored.
IMAGE_INDEX_SCHEMA: dict[str, type] = {
    "image": str,  # ImageReference.key
    "path": str,
    "frame": int,
    "content": bytes,
    "digest": str,  # SHA-256 of the file
    "signature": bytes,  # see deduplication.py
    "problem": str,  # why the image cannot be loaded, or null
}
MAX_THREADS = 8  # bounds memory, since each thread may hold an image of MAX_PIXELS


@dataclass(frozen=True, slots=True)
class ImageReference:
    """An image file or embedded image, with a `key` that is unique within its source."""

    key: str
    path: Path | None = None
    frame: int | None = None
    content: bytes | None = field(default=None, repr=False)

    def with_frame(self, frame: int) -> ImageReference:
        return replace(self, key=f"{self.key}#{frame}", frame=frame)


def create_file_reference(row: Row, directory: Path, name: str) -> ImageReference:
    """Return a reference to the file `name` in `directory`, keyed by its relative path.

    Containment is checked lexically, because Hub caches and DVC checkouts consist of symlinks. `..` is
    collapsed first, so it cannot resolve against a symlink's target.

    Raises:
        InputError: If `name` is a URL or is outside `directory`. The message names `row`.
    """
    if "://" in name:
        raise row.create_error(f'the image "{name}" is a URL. Download it, and specify its path.')
    # `check` calls this for every image of a table at every run, and pathlib is ten times slower.
    root = os.path.abspath(directory)  # noqa: PTH100 (`resolve` would follow symlinks)
    path = os.path.normpath(os.path.join(root, name.replace("\\", "/")))  # noqa: PTH118
    key = _get_relative_path(path, root) or _get_relative_path(path, str(directory.resolve()))
    if not key or "\0" in name or ntpath.splitdrive(name)[0]:
        raise row.create_error(
            f'the image "{name}" is outside {directory}. '
            "Specify a path inside that directory, or set `images` to the image directory."
        )
    return ImageReference(key, directory / key)


def create_embedded_reference(content: bytes) -> ImageReference:
    """Return a reference keyed by digest, since Hub datasets repeat an unnamed image in each of its rows."""
    return ImageReference(compute_digest(content)[:16], content=content)


def build_image_index(references: Iterable[ImageReference]) -> pl.DataFrame:
    """Decode each referenced frame, reading each file once. Return the index, sorted by key."""
    import polars as pl

    unique_references = {reference.key: reference for reference in references}.values()
    references_by_file = defaultdict(list)
    for reference in sorted(unique_references, key=lambda reference: reference.frame or 0):
        references_by_file[reference.path or reference.content].append(reference)
    with ThreadPoolExecutor(min(os.cpu_count() or 1, MAX_THREADS)) as executor:
        results = executor.map(_index_file, references_by_file.values())
        progress = tqdm(results, "Indexing images", len(references_by_file), leave=False, disable=None)
        rows = [row for file_rows in progress for row in file_rows]
    return pl.DataFrame(rows, schema=IMAGE_INDEX_SCHEMA).sort("image")


def _index_file(references: list[ImageReference]) -> list[dict[str, Any]]:
    """Return an index row for each of `references`, which all refer to one file."""
    from .deduplication import compute_signature

    path, content = references[0].path, references[0].content
    rows: list[dict[str, Any]] = [
        {"image": reference.key, "path": path and str(path), "frame": reference.frame, "content": content}
        for reference in references
    ]
    try:
        content = read_image_file(path) if path else content or b""
    except InputError as error:
        return [row | {"problem": str(error)} for row in rows]
    digest, decoder = compute_digest(content), ImageDecoder(content)
    for row in rows:
        row["digest"] = digest
        try:
            row["signature"] = compute_signature(decoder.decode(row["frame"]))
        except InputError as error:
            row["problem"] = str(error)
    return rows


def _get_relative_path(path: str, directory: str) -> str:
    """Return the normalized `path` relative to `directory`, or "" if it is not inside `directory`."""
    prefix = f"{directory.rstrip('/')}/"
    return path.removeprefix(prefix).lstrip("/") if path.startswith(prefix) else ""
