"""Convert the image cell of a user's table to a file name or to the content of an image file."""

import base64
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from ..tables.table_io import Row, normalize_column_name, normalize_id
from .conversations import CONVERSATION_COLUMNS, list_part_images

MAX_NAME_LENGTH = 1024
# A data URI's header, or the encoded signature of a JPEG, PNG, GIF, WebP or TIFF file.
BASE64_START_PATTERN = re.compile(
    r"data:[\w/+.-]*;base64,|(?=(?:/9j/|iVBORw0KGgo|R0lGOD|UklGR|SUkqA|TU0AK)[A-Za-z0-9+/]{32})"
)


def read_image_cell(row: Row) -> str | bytes:
    """Return the file name or the embedded image of `row`, or "" if it has neither."""
    cell = _get_single_value(row)
    if isinstance(cell, dict):  # The `Image` feature of Hugging Face Datasets, or OpenAI's `image_url`.
        cell = cell.get("bytes") or cell.get("path") or cell.get("url")
    if isinstance(cell, bytes):
        return cell
    text = row.convert_to_text(cell, "image")
    start_match = BASE64_START_PATTERN.match(text)
    if not start_match and len(text) <= MAX_NAME_LENGTH:
        return text.removeprefix("file://")
    encoded_image = "".join(text[start_match.end() if start_match else 0 :].split())
    try:
        return base64.b64decode(encoded_image, validate=True)
    except ValueError:
        raise row.create_error(
            f'"{row.get_column_name("image")}" has {len(text):,} characters, and is neither a file name nor '
            "complete base64. Export the table again; Excel truncates cells at 32,767 characters."
        ) from None


def resolve_row_references(rows: Iterable[Row], is_index_unique: bool) -> Iterator[Row]:
    """Apply VLMEvalKit's conventions to the rows of a TSV file that has base64 images and an `index` column.

    An image cell may contain the `index` of the row that has the image. If `is_index_unique`, which is false
    for a table of several files, `index` is also the default id.
    """
    rows = list(rows)
    encoded_images = {
        normalize_id(row.get_text("index")): row.get_value("image")
        for row in rows
        if row.has_column("index") and isinstance(read_image_cell(row), bytes)
    }
    for row in rows:
        if encoded_image := encoded_images.get(normalize_id(row.get_text("image"))):
            image_key = normalize_column_name(row.get_column_name("image"))
            row = replace(row, cells={**row.cells, image_key: encoded_image})
        if encoded_images and is_index_unique and not row.has_column("id"):
            row = replace(row, column_names={**row.column_names, "id": "index"})
        yield row


def _get_single_value(row: Row) -> Any:
    """Return the image cell, or its only image if it is a list or a conversation."""
    cell = row.get_value("image")
    if row.get_column_name("image") in (*CONVERSATION_COLUMNS, row.get_column_name("question")):
        if not (cell := list_part_images(row, "image")):
            raise row.create_error(
                f'no column named "image", and no image part in "{row.get_column_name("image")}". '
                "Add either, or set `columns`."
            )
    elif isinstance(cell, str) and cell.startswith(('["', "['")):
        cell = row.get_collection("image")
    if not isinstance(cell, list):
        return cell
    if len(cell) > 1:
        raise row.create_error(f"has {len(cell)} images, and only one is supported. Split or remove the row.")
    return cell[0] if cell else None
