"""Detect the delimiter and the header of a text file from its first lines."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ...errors import InputError
from .columns import (
    COLUMNS_ADVICE,
    METADATA_NAMES,
    RESERVED_NAMES,
    Layout,
    TripleColumns,
    create_two_column_error,
    format_cells,
    is_header,
    match_columns,
    normalize_column_name,
)
from .records import Dialect
from .vocabulary import ENTITY_TYPES, is_relation_name, is_relation_phrase, tokenize_label

DELIMITERS = "#\t|;,"  # A tie selects the first, which is the rarest in text.
SAMPLE_ROW_COUNT = 200
POSITIONAL_NAMES = ("head", "relation", "tail")
MARKUP_PATTERN = re.compile(
    r"(?m)\A\s*(?:<\?xml|<!DOCTYPE|\{\s*\"|\[\s*\{)|^(?:@prefix |PREFIX |<\S+> +<\S+> )"
)
# SemMedDB's PREDICATION table is a MySQL dump with no header.
SEMMEDDB_PATTERN = re.compile(r'(?:"?\d+"?,){3}"?[A-Za-z_]+"?,"?[C\d][C\d|]*"?,')
SEMMEDDB_NAMES = (
    *("predication_id", "sentence_id", "pmid", "predicate"),
    *(f"{role}_{field}" for role in ("subject", "object") for field in ("cui", "name", "semtype", "novelty")),
    *("fact_value", "mod_scale", "mod_value"),
)

logger = logging.getLogger(__name__)


class Header(NamedTuple):
    """`line_number` is the line on which the header starts, or 0 if the file has none."""

    line_number: int
    dialect: Dialect
    layout: Layout


class SampleRow(NamedTuple):
    line_number: int
    cells: list[str]

    @property
    def value_count(self) -> int:
        return sum(map(bool, self.cells))


def detect_header(file: Path, sample: str, columns: TripleColumns) -> Header:
    """Return the header of the file that starts with `sample`, skipping title lines.

    Raises:
        InputError: If the columns cannot be identified, or the first row could be a header or a triple.
    """
    if MARKUP_PATTERN.search(sample[:2000]):
        raise InputError(
            f"{file}: the content is RDF, JSON or XML, not a delimited table. Give the file the extension of "
            "its format, such as .nt, .ttl, .rdf, .json or .jsonl."
        )
    if SEMMEDDB_PATTERN.match(sample):
        return Header(0, Dialect(",", True), match_columns(str(file), SEMMEDDB_NAMES, columns))
    samples = {
        dialect: _sample_rows(sample, dialect, SAMPLE_ROW_COUNT) for dialect in map(Dialect, DELIMITERS)
    }
    headers = [
        (row.line_number, -row.value_count, dialect.delimiter, row.cells)
        for dialect, rows in samples.items()
        if not columns.has_positions and (row := _find_header_row(rows, columns))
    ]
    if headers:
        line_number, _, delimiter, names = min(headers)
        return Header(
            line_number, Dialect(delimiter), match_columns(f"{file}: line {line_number}", names, columns)
        )

    def count_rows(dialect: Dialect, minimum: int, maximum: int = 1 << 30) -> int:
        return sum(minimum <= row.value_count <= maximum for row in samples[dialect])

    dialect = max(samples, key=lambda dialect: (count_rows(dialect, 3), count_rows(dialect, 3, 3)))
    pair_dialect = max(samples, key=lambda dialect: count_rows(dialect, 2, 2))
    if count_rows(pair_dialect, 2, 2) > count_rows(dialect, 3):
        row = next(row for row in samples[pair_dialect] if row.value_count == 2)
        raise create_two_column_error(f"{file}: line {row.line_number}", row.cells)
    rows = [row for row in _sample_rows(sample, dialect, None) if row.value_count >= 3]
    if not rows:
        raise create_empty_file_error(file)
    location = f"{file}: line {rows[0].line_number}"
    if columns.has_positions:
        names = [str(position + 1) for position in range(max(len(row.cells) for row in rows))]
        return Header(0, dialect, match_columns(location, names, columns))
    if columns != TripleColumns() or _has_column_names(rows):
        return Header(rows[0].line_number, dialect, match_columns(location, rows[0].cells, columns))
    _validate_headerless_rows(location, [row.cells for row in rows])
    return Header(0, dialect, Layout(POSITIONAL_NAMES, 0, 1, 2))


def create_empty_file_error(file: Path) -> InputError:
    return InputError(
        f"{file}: no (head, relation, tail) row was found. Write one triple on each line, separated by "
        "commas, semicolons, tabs, '|' or '#'."
    )


def _sample_rows(sample: str, dialect: Dialect, limit: int | None) -> list[SampleRow]:
    records = dialect.split_records(sample + "\n").slice(0, limit)
    rows, line_number = [], 1
    for record, cells in zip(records, dialect.split_cells(records).to_list(), strict=True):
        rows.append(SampleRow(line_number, [cell.strip() for cell in cells]))
        line_number += record.count("\n") + 1
    return rows


def _find_header_row(rows: Sequence[SampleRow], columns: TripleColumns) -> SampleRow | None:
    """Return the first recognized header, unless a row before it could be a triple."""
    second_cells = Counter(row.cells[1] for row in rows if row.value_count > 1)
    for row in rows:
        if row.value_count > 1 and is_header(row.cells, columns):
            return row
        may_be_triple = row.value_count == 3 and (
            second_cells[row.cells[1]] > 1 or is_relation_name(row.cells[1])
        )
        if may_be_triple and columns == TripleColumns():
            break
    return None


def _has_column_names(rows: Sequence[SampleRow]) -> bool:
    """Return whether the first row starts with a column name, and its second cell is no relation in use."""
    first_cells = rows[0].cells
    if any(row.cells[1] == first_cells[1] and row.cells != first_cells for row in rows):
        return False
    if is_relation_name(first_cells[1]) and 2 * sum(
        is_relation_phrase(row.cells[1]) for row in rows[1:]
    ) >= len(rows):
        return False
    words = set(tokenize_label(first_cells[0]))
    key = normalize_column_name(first_cells[0])
    is_column_name = (
        words <= ENTITY_TYPES or key in METADATA_NAMES or (key in RESERVED_NAMES and len(key) > 3)
    )
    return len(rows) > 1 and is_column_name


def _validate_headerless_rows(location: str, rows: Sequence[list[str]]) -> None:
    """Raise InputError if the first row is probably a header, and log a warning if it could be one."""
    first_row = rows[0]
    if any(first_row[3:]):
        raise InputError(
            f"{location}: expected 3 cells or a known header, found {format_cells(first_row)}. If the file "
            f"has more columns, name them in a header. {COLUMNS_ADVICE}"
        )
    if not (other_rows := [row for row in rows if row != first_row]):
        return
    relations = [" ".join(tokenize_label(row[1])) for row in (first_row, *other_rows)]
    counts = Counter(relations)
    is_plausible = {relation: count > 1 or is_relation_name(relation) for relation, count in counts.items()}
    plausible_fraction = sum(is_plausible[relation] for relation in relations[1:]) / len(other_rows)
    entities = {cell for row in other_rows for cell in (row[0], row[2])}
    is_triple = is_plausible[relations[0]] or first_row[0] in entities or first_row[2] in entities
    is_wide_header = (  # "Malady,Symptom,Treatment" above rows of values
        counts[relations[0]] == 1
        and plausible_fraction < 0.5
        and all(is_relation_phrase(cell) or cell.lower() in ENTITY_TYPES for cell in first_row[1:3])
    )
    has_relation_last = all(is_relation_phrase(row[2]) for row in other_rows) and not any(
        map(is_relation_name, counts)
    )
    description = f"{location}: {format_cells(first_row)}"
    if is_wide_header or has_relation_last or (not is_triple and plausible_fraction >= 0.95):
        raise InputError(
            f"{description} is an unknown header, or an unusual first triple. {COLUMNS_ADVICE} If the file "
            "has no header, give the positions: head=1,relation=2,tail=3."
        )
    if not is_triple or plausible_fraction < 0.5:
        logger.warning(
            "%s was read as head, relation and tail. Is it a header? %s", description, COLUMNS_ADVICE
        )
