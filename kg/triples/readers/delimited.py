"""Read CSV, TSV and other delimited text, including SLAKE's unquoted format."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from ...errors import InputError
from .columns import RELATION_NAMES, TAIL_NAMES, Layout, TripleColumns, format_cells, match_columns
from .files import open_stream
from .headers import Header, detect_header
from .records import iter_records
from .tables import Batch, select_cell

SAMPLE_LENGTH = 1 << 18  # in characters
SLAKE_HEADER_PATTERN = re.compile(r"(\w+#attribute#value)[^\S\n]*(?:\n|$)")

logger = logging.getLogger(__name__)


def iter_delimited_batches(file: Path, columns: TripleColumns) -> Iterator[Batch]:
    with open_stream(file) as stream:
        sample = stream.read(SAMPLE_LENGTH)
    if match := SLAKE_HEADER_PATTERN.match(sample):
        yield from _iter_slake_batches(file, match_columns(str(file), match[1].split("#"), columns))
        return
    if len(sample) == SAMPLE_LENGTH:
        sample = sample.rpartition("\n")[0]
    header = detect_header(file, sample, columns)
    skipped_lines: list[int] = []
    for records in iter_records(file, header.dialect):
        records = records.filter(pl.col("number") > header.line_number)
        has_quote = records["record"].str.contains('"', literal=True)
        # Records without quotes are split separately, which is several times faster.
        cells = _split_columns(file, header, records.remove(has_quote))
        if has_quote.any():
            _validate_quotes(file, header, quoted_records := records.filter(has_quote))
            cells = cells.merge_sorted(_split_columns(file, header, quoted_records), "number")
        sparse_rows = _find_sparse_rows(header.layout, cells)
        if header.layout.relation is not None:
            skipped_lines.extend(sparse_rows.filter(has_value=True)["number"])
        if len(sparse_rows):
            cells = cells.remove(pl.col("number").is_in(sparse_rows["number"].implode()))
        yield Batch(file, "line", header.layout, _remove_repeated_headers(file, header.layout, cells))
    if skipped_lines:
        logger.warning(
            "%s: skipped %d line(s) with only one value. The first is line %d.",
            *(file, len(skipped_lines), skipped_lines[0]),
        )


def _iter_slake_batches(file: Path, layout: Layout) -> Iterator[Batch]:
    """Parse SLAKE's format, in which one line is a single quote character, and one tail contains '#'."""
    for records in iter_records(file, None):
        records = records.filter(pl.col("number") > 1, pl.col("record").str.contains("#"))
        fields = pl.col("record").str.splitn("#", 3).struct
        cells = (
            fields[index].str.replace_all("#", ": ").fill_null("").alias(str(index)) for index in range(3)
        )
        yield Batch(
            file, "line", layout, _remove_repeated_headers(file, layout, records.select("number", *cells))
        )


def _validate_quotes(file: Path, header: Header, records: pl.DataFrame) -> None:
    for number in records["number"].filter(header.dialect.has_unclosed_quote(records["record"])).head(1):
        raise InputError(
            f"{file}: line {number}: unclosed quote. Close each quoted cell, and double the quotes inside it."
        )
    delimiter_counts = pl.element().str.count_matches(header.dialect.delimiter, literal=True)
    are_complete_rows = pl.col("record").str.split("\n").list.eval(delimiter_counts).list.min() >= (
        len(header.layout.names) - 1
    )
    for number in records.filter(pl.col("record").str.contains("\n")).filter(are_complete_rows)["number"][:1]:
        logger.warning(
            "%s: line %d and the next were read as one row, because a quoted cell spans them. If they are "
            "separate rows, quote the cells that contain quotes, and double the quotes inside them.",
            *(file, number),
        )


def _split_columns(file: Path, header: Header, records: pl.DataFrame) -> pl.DataFrame:
    """Return `number` and a column of cells for each of the header's names."""
    names = header.layout.names
    column_count = max(position for position, name in enumerate(names, 1) if name)
    rows = records.select("number", cells=header.dialect.split_cells(records["record"]))
    has_extra_cell = pl.col("cells").list.slice(column_count).list.join("").str.contains(r"\S")
    long_rows = rows.filter(pl.col("cells").list.len() > column_count).filter(has_extra_cell)
    for number, cells in long_rows.head(1).rows():
        raise InputError(
            f"{file}: line {number}: expected {column_count} cells, found {format_cells(cells)}. Quote a "
            f"name that contains {header.dialect.delimiter!r}, or use one row for each tail. If the file "
            "has more columns, name them in a header: head, relation, tail, source."
        )
    cells = (
        pl.col("cells").list.get(index, null_on_oob=True).alias(str(index)) for index in range(len(names))
    )
    return rows.select("number", *cells).fill_null("")


def _find_sparse_rows(layout: Layout, cells: pl.DataFrame) -> pl.DataFrame:
    """Return `number` and `has_value` for the rows with at most one value, such as subheadings."""
    if layout.head is not None and layout.tail is not None:
        cells = cells.remove(
            *(select_cell(index).str.contains(r"\S") for index in (layout.head, layout.tail))
        )
    value_count = pl.sum_horizontal(pl.exclude("number").str.contains(r"\S"))
    return cells.filter(value_count <= 1).select("number", has_value=value_count == 1)


def _remove_repeated_headers(file: Path, layout: Layout, cells: pl.DataFrame) -> pl.DataFrame:
    """Remove the headers that concatenating files leaves, and raise InputError if their order differs."""
    names = [name.lower() for name in layout.names]
    if layout.relation is None or layout.tail is None or layout.head is None:
        return cells.remove(
            *(
                select_cell(index).str.strip_chars("\ufeff \t").str.to_lowercase() == name
                for index, name in enumerate(names)
            )
        )
    relation_names, tail_names = [*RELATION_NAMES, names[layout.relation]], [*TAIL_NAMES, names[layout.tail]]
    head, relation, tail = (
        select_cell(index).str.strip_chars("\ufeff \t").str.to_lowercase()
        for index in (layout.head, layout.relation, layout.tail)
    )
    if names[layout.relation].isdecimal():  # Positions are not names.
        return cells.remove(relation.is_in(RELATION_NAMES), tail.is_in(TAIL_NAMES))
    candidates = cells.filter(relation.is_in(names + relation_names)).filter(tail.is_in(names + tail_names))
    is_repeated = relation.is_in(relation_names) & tail.is_in(tail_names)
    for number in candidates.remove(is_repeated).filter(head.is_in(names), head != relation)["number"][:1]:
        raise InputError(
            f"{file}: line {number} is a header with another column order. Save each table as a separate "
            "file, and name their directory."
        )
    return cells.remove(is_repeated) if len(candidates) else cells
