"""Extract edges and node labels from a batch of table rows."""

from pathlib import Path
from typing import NamedTuple

import polars as pl

from ...errors import InputError
from .columns import (
    COLUMNS_ADVICE,
    GENERIC_RELATION_NAMES,
    METADATA_NAMES,
    NEO4J_FIELD_PATTERN,
    Layout,
    format_cells,
    normalize_column_name,
)
from .vocabulary import is_relation_phrase

# A Neo4j identifier is unique only within its ID space, which is prepended with this separator.
ID_SPACE_SEPARATOR = "\ue000"
BLANK_PATTERN = r"^[\s\x00-\x1f\x7f]*$"
MISSING_VALUES = ("", "-", "–", "—", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", r"\N")
# In a negation column a true value negates the row, and in an assertion column a false value does.
NEGATION_NAMES = ("negated", "isnegated", "negation", "negative", "isnegative", "neg", "not", "absent")
ASSERTION_NAMES = ("assertion", "polarity", "qualifier", "status", "label", "truth", "istrue", "valid")
TRUE_PATTERN = r"(?i)^(?:true|t|yes|y|x|1(?:\.0)?|not|neg|negated|negative|absent)$"
FALSE_PATTERN = r"(?i)^(?:false|f|no|n|0(?:\.0)?|none|pos|positive|affirmed|present)$"
DENIAL_PATTERN = (
    r"(?i)^(?:(?:false|no|0(?:\.0)?|-1(?:\.0)?|neg|negated|negative|absent|refuted)$|not(?:\b|_))"
)
HETIONET_METAEDGES = {
    "associates": "DaG",
    "binds": "CbG",
    "causes": "CcSE",
    "covaries": "GcG",
    "downregulates": "AdG CdG DdG",
    "expresses": "AeG",
    "includes": "PCiC",
    "interacts": "GiG",
    "localizes": "DlA",
    "palliates": "CpD",
    "participates": "GpBP GpCC GpMF GpPW",
    "presents": "DpS",
    "regulates": "Gr>G",
    "resembles": "CrC DrD",
    "treats": "CtD",
    "upregulates": "AuG CuG DuG",
}


class Batch(NamedTuple):
    """Rows of a table. `cells` has the column `number`, and "0", "1", ... for each of `layout.names`.

    `unit` is what `number` counts, such as "line".
    """

    file: Path
    unit: str
    layout: Layout
    cells: pl.DataFrame

    def create_error(self, number: int, message: str) -> InputError:
        return InputError(f"{self.file}: {self.unit} {number}: {message}")


def select_cell(index: int) -> pl.Expr:
    return pl.col(str(index))


def extract_nodes(batch: Batch) -> pl.DataFrame:
    """Return the columns `id` and `label` of the rows that have both."""
    node_id, node_label = batch.layout.node_id, batch.layout.node_label
    assert node_id is not None and node_label is not None
    nodes = batch.cells.filter(_select_text(batch, node_id) != "", _select_text(batch, node_label) != "")
    return nodes.select(id=_select_identifier(batch, node_id), label=_select_text(batch, node_label))


def extract_edges(batch: Batch) -> pl.DataFrame:
    """Return the columns number, head, relation, tail, source and is_negated.

    Raises:
        InputError: If a row lacks a value, or has a list or an unknown negation flag.
    """
    layout = batch.layout
    assert layout.head is not None
    if layout.node_id is not None:
        batch = batch._replace(cells=batch.cells.filter(_select_text(batch, layout.node_id) == ""))
    source = pl.lit("") if layout.source is None else _select_text(batch, layout.source)
    if layout.source is not None and normalize_column_name(layout.names[layout.source]) == "pmid":
        source = source.str.replace(r"^(\d+)(?:\.0)?$", "PMID $1")
    rows = batch.cells.with_columns(
        head=_select_text(batch, layout.head), source=source, is_negated=_select_negation(batch)
    )
    if layout.relation is None or layout.tail is None:
        edges = _unpivot_rows(batch, rows)
    else:
        edges = rows.with_columns(
            relation=_select_relation(batch, layout.relation), tail=_select_text(batch, layout.tail)
        )
    fields = pl.col("head", "relation", "tail")
    incomplete_edges = edges.filter(pl.any_horizontal(fields.str.contains(BLANK_PATTERN)))
    for number, *values in incomplete_edges.select("number", fields).head(1).rows():
        raise batch.create_error(
            number,
            f"expected a head, a relation and a tail, found {format_cells(values)}. Add the missing value, "
            "or remove the row.",
        )
    if layout.tail is not None:
        edges = edges.with_columns(
            head=_select_identifier(batch, layout.head), tail=_select_identifier(batch, layout.tail)
        )
    return edges.select("number", fields, "source", "is_negated")


def validate_wide_table(batch: Batch) -> None:
    """Raise InputError if a column holds relations, in which case the table has one triple in each row."""
    for index in _list_relation_columns(batch.layout):
        values = batch.cells.select(_select_text(batch, index)).to_series()
        values = values.filter(values != "").head(200)
        if 2 * sum(map(is_relation_phrase, values)) > len(values):
            raise InputError(
                f"{batch.file}: unknown header {format_cells(batch.layout.names)}, in which "
                f'"{batch.layout.names[index]}" appears to hold the relations. {COLUMNS_ADVICE} For a table '
                "with a column for each relation, set only head."
            )


def _select_text(batch: Batch, index: int) -> pl.Expr:
    column = batch.cells[str(index)]
    if column.dtype.is_nested() or column.dtype == pl.Binary:
        for number in batch.cells["number"].filter(column.is_not_null()).head(1):
            message = f'"{batch.layout.names[index]}" is not a string. Use one row for each value.'
            raise batch.create_error(number, message)
        return pl.repeat("", pl.len())
    return select_cell(index).cast(pl.String).str.strip_chars().fill_null("")


def _select_identifier(batch: Batch, index: int) -> pl.Expr:
    match = NEO4J_FIELD_PATTERN.fullmatch(batch.layout.names[index])
    text = _select_text(batch, index)
    return pl.lit(match["id_space"] + ID_SPACE_SEPARATOR) + text if match and match["id_space"] else text


def _select_relation(batch: Batch, index: int) -> pl.Expr:
    relation, name = _select_text(batch, index), batch.layout.names[index]
    key = normalize_column_name(name)
    if key == "metaedge":
        return relation.replace(
            {code: verb for verb, codes in HETIONET_METAEDGES.items() for code in codes.split()}
        )
    if key in GENERIC_RELATION_NAMES:  # In Gephi's edge table, "Type" is the edge's direction.
        for number in batch.cells.filter(relation.str.contains("(?i)^(?:un)?directed$"))["number"].head(1):
            raise batch.create_error(number, f'"{name}" holds a direction, not a relation. {COLUMNS_ADVICE}')
    return relation


def _select_negation(batch: Batch) -> pl.Expr:
    layout, is_negated = batch.layout, pl.lit(False)
    for index, name in enumerate(layout.names):
        key = normalize_column_name(name)
        if index in (layout.head, layout.relation, layout.tail, layout.source):
            continue
        if key in NEGATION_NAMES:
            flag = _select_text(batch, index)
            is_known = flag.str.contains(f"{TRUE_PATTERN}|{FALSE_PATTERN}") | flag.is_in(MISSING_VALUES)
            for number, value in batch.cells.remove(is_known).select("number", flag).head(1).rows():
                raise batch.create_error(number, f'"{name}" is "{value:.40}". Use true or false.')
            is_negated |= flag.str.contains(TRUE_PATTERN)
        elif key in ASSERTION_NAMES and not layout.is_wide and not batch.cells[str(index)].dtype.is_nested():
            is_negated |= _select_text(batch, index).str.contains(DENIAL_PATTERN)
    return is_negated


def _list_relation_columns(layout: Layout) -> list[int]:
    return [
        index
        for index, name in enumerate(layout.names)
        if index not in (layout.head, layout.source)
        and normalize_column_name(name) not in METADATA_NAMES + NEGATION_NAMES
    ]


def _unpivot_rows(batch: Batch, rows: pl.DataFrame) -> pl.DataFrame:
    """Return an edge for each non-empty cell of a wide table, with its column's name as the relation."""
    if not (indices := _list_relation_columns(batch.layout)):
        raise InputError(f"{batch.file}: there is no relation column beside the head. {COLUMNS_ADVICE}")
    rows_without_cells = rows.select("number", "head", "source", "is_negated")
    edges = pl.concat(
        rows_without_cells.with_columns(
            relation=pl.lit(batch.layout.names[index]),
            tail=rows.select(_select_text(batch, index)).to_series(),
        ).remove(pl.col("tail").is_in(MISSING_VALUES))
        for index in indices
    )
    return edges.sort("number", maintain_order=True)
