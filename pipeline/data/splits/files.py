"""Read a split from text files of question ids or image names."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from ...errors import InputError
from ..tables.table_io import abbreviate_text
from .config import SplitFilesConfig

COLUMN_DESCRIPTIONS = {"id": "question id", "image": "image name"}


def read_partitions(config: SplitFilesConfig, rows: pl.DataFrame) -> pl.Series:
    """Return each row's partition, or null if no file lists the row."""
    valid_keys = set(rows[config.by])
    partitions: dict[str, str] = {}
    for partition, path in config.files.items():
        for line_number, key in _read_keys(path, COLUMN_DESCRIPTIONS[config.by]):
            location = f"{path}: line {line_number}"
            if key not in valid_keys:
                raise InputError(f"{location}: {_describe_unknown_key(key, config.by, rows)}")
            if partitions.setdefault(key, partition) != partition:
                other_path = config.files[partitions[key]]
                raise InputError(
                    f'{location}: "{abbreviate_text(key)}" is also in {other_path}. Keep it in one list.'
                )
    return pl.Series([partitions.get(key) for key in rows[config.by]], dtype=pl.String)


def _read_keys(path: Path, description: str) -> Iterator[tuple[int, str]]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Correct the path under lists.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8. Save it as UTF-8, with one {description} per line.") from error
    if not text.strip():
        raise InputError(f"{path}: the list is empty. Write one {description} per line.")
    return (
        (line_number, line.strip()) for line_number, line in enumerate(text.split("\n"), 1) if line.strip()
    )


def _describe_unknown_key(key: str, column: str, rows: pl.DataFrame) -> str:
    other_column = "image" if column == "id" else "id"
    message = f'the dataset has no {COLUMN_DESCRIPTIONS[column]} "{abbreviate_text(key)}".'
    if key in rows[other_column]:
        return f"{message} To list {COLUMN_DESCRIPTIONS[other_column]}s, set lists.by to {other_column}."
    example = abbreviate_text(str(rows[column].min()))
    return f'{message} Write one per line, such as "{example}", with no header or quotes.'
