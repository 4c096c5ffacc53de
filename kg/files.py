"""Read and write the text, JSON and Parquet files of the graph stages."""

import json
from pathlib import Path

import polars as pl

from .errors import InputError


def read_lines(path: Path) -> list[str]:
    """Read the lines of a UTF-8 file, without its byte order mark.

    Raises:
        InputError: If the file is not valid UTF-8.
    """
    try:
        return path.read_text(encoding="utf-8-sig").split("\n")
    except UnicodeDecodeError as error:
        line_number = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line_number}: not UTF-8 text. Save the file as UTF-8.") from None


def read_json(path: Path) -> dict:
    return json.loads(path.read_bytes())


def write_json(path: Path, content: dict) -> None:
    path.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")


def read_table(directory: Path, name: str) -> pl.DataFrame:
    return pl.read_parquet(directory / f"{name}.parquet", glob=False)
