"""Detect the header and delimiter of a CSV or TSV file, and split its lines into records."""

import csv
import logging
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ...errors import InputError

DELIMITERS = ",;\t|"
# These delimiters are rare in text, so files that use them are often written without quoting.
UNQUOTED_DELIMITERS = "\t|"
MAX_HEADER_LINE = 50
MAX_NAME_LENGTH = 1024
MAX_CELL_LENGTH = 256_000_000
QUOTED_CELL_PATTERN = re.compile(r'\s*"(?:[^"]|"")*"\s*')

logger = logging.getLogger(__name__)
# The default limit is smaller than an image in base64, and the module has no limit for a single reader.
csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_LENGTH))


class Header(NamedTuple):
    """The column names of a file. `line_number` is the header's last line, or 0 if there is no header."""

    line_number: int
    delimiter: str
    names: list[str]

    @property
    def column_count(self) -> int:
        """The number of columns, excluding unnamed trailing ones."""
        return max((position for position, name in enumerate(self.names, 1) if name), default=0)


def find_header(lines: Sequence[str], count_missing_columns: Callable[[list[str]], int]) -> Header:
    """Return the first line and delimiter with the fewest missing columns, skipping title lines."""
    candidates = [
        Header(line_number, delimiter, cells)
        for delimiter in DELIMITERS
        for line_number, cells in _sample_records(lines, delimiter)
    ]
    return min(
        candidates,
        key=lambda header: (count_missing_columns(header.names), header.line_number, -len(header.names)),
        default=Header(1, ",", []),
    )


def create_positional_header(lines: Sequence[str], min_column_count: int) -> Header:
    """Name the columns "1", "2", ..., using the delimiter that gives the most lines a consistent length."""
    candidates = []
    for delimiter in reversed(DELIMITERS):  # On a tie, prefer the delimiter that is rarer in text.
        cell_counts = [len(cells) for _, cells in _sample_records(lines, delimiter) if any(cells)] or [0]
        column_count = max(cell_counts, key=cell_counts.count)
        score = (min(column_count, min_column_count), cell_counts.count(column_count))
        names = [str(position) for position in range(1, column_count + 1)]
        candidates.append((score, Header(0, delimiter, names)))
    return max(candidates, key=lambda candidate: candidate[0])[1]


def iter_records(path: Path, lines: Sequence[str], header: Header) -> Iterator[tuple[int, list[str]]]:
    """Yield the first line number and the cells of each record after `header`.

    Quoting follows RFC 4180. If that parse fails, or merges cells in a file with one of UNQUOTED_DELIMITERS,
    and the lines involved are complete rows without it, the quotes of the first line are literal text.
    """
    index, has_warned = header.line_number, False
    while index < len(lines):
        cells = _split_line(lines[index], header.delimiter)
        line_count = 1
        if '"' in lines[index]:
            cells, line_count = _parse_quoted_record(path, lines, index, header)
        if not has_warned and _may_be_merged(lines[index : index + line_count], header):
            has_warned = True
            logger.warning(
                "%s: lines %d to %d were read as one row, because a quoted cell spans them. If they are "
                "separate rows, quote the cells that contain quotes, and double the quotes inside them.",
                *(path, index + 1, index + line_count),
            )
        yield index + 1, cells
        index += line_count


def _sample_records(lines: Sequence[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines[:MAX_HEADER_LINE], delimiter=delimiter, skipinitialspace=True)
    with suppress(csv.Error):  # With the wrong delimiter, a cell can exceed csv.field_size_limit().
        for cells in reader:
            yield reader.line_num, [cell.strip()[:MAX_NAME_LENGTH] for cell in cells]


def _split_line(line: str, delimiter: str) -> list[str]:
    return line.rstrip("\r\n").split(delimiter)


def _parse_quoted_record(
    path: Path, lines: Sequence[str], start: int, header: Header
) -> tuple[list[str], int]:
    """Return the cells and the line count of the record that begins at `lines[start]`."""
    remaining_lines = (lines[index] for index in range(start, len(lines)))
    reader = csv.reader(remaining_lines, delimiter=header.delimiter, skipinitialspace=True, strict=True)
    literal_cells = _split_line(lines[start], header.delimiter)
    can_be_unquoted = header.delimiter in UNQUOTED_DELIMITERS and header.column_count > 1
    try:
        cells = next(reader)
    except csv.Error as error:
        has_paired_quotes = all(cell.count('"') % 2 == 0 for cell in literal_cells)
        if not (
            (can_be_unquoted or has_paired_quotes)
            and _is_unquoted(lines[start : start + reader.line_num], header)
        ):
            raise InputError(
                f"{path}: line {start + 1}: {error}. Close each quoted cell, and double the quotes inside it."
            ) from None
    else:
        merges_cells = reader.line_num > 1 or len(cells) < header.column_count
        if not (
            can_be_unquoted and merges_cells and _is_unquoted(lines[start : start + reader.line_num], header)
        ):
            return cells, reader.line_num
    return literal_cells, 1


def _is_unquoted(lines: Sequence[str], header: Header) -> bool:
    """Return whether each of `lines` is a complete row, and the first has no correctly quoted cell."""
    has_quoted_cell = any(map(QUOTED_CELL_PATTERN.fullmatch, _split_line(lines[0], header.delimiter)))
    return not has_quoted_cell and _are_complete_rows(lines, header)


def _are_complete_rows(lines: Sequence[str], header: Header) -> bool:
    cell_counts = (line.count(header.delimiter) + 1 for line in lines if line.strip())
    return all(header.column_count <= cell_count <= len(header.names) for cell_count in cell_counts)


def _may_be_merged(record_lines: Sequence[str], header: Header) -> bool:
    """Return whether `record_lines`, parsed as one record, could also be parsed as several rows."""
    if len(record_lines) == 1:
        return False
    if header.delimiter in UNQUOTED_DELIMITERS:
        return all(header.delimiter in line for line in record_lines if line.strip())
    return _are_complete_rows(record_lines, header)
