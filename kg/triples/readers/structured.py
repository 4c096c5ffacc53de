"""Read Parquet tables, and JSON rows, node-link documents and Neo4j APOC exports."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import batched
from pathlib import Path
from typing import Any

import polars as pl

from ...errors import InputError
from .columns import (
    HEAD_NAMES,
    NODE_ID_NAMES,
    Layout,
    TripleColumns,
    find_column,
    match_columns,
    match_node_columns,
)
from .files import BATCH_SIZE, open_stream, validate_byte_count, validate_triple_count
from .tables import Batch

MAX_JSON_BYTES = 1_000_000_000  # A JSON document, unlike JSON Lines, is parsed in one piece.
EDGE_LIST_KEYS = ("edges", "links", "relationships", "triples")
PROPERTY_KEYS = ("properties", "attributes", "data")
JSON_LINES_PATTERN = re.compile(r"\{.*+(?<=\})\s+\{")  # APOC writes JSON Lines to a .json file.
# Numbers stay strings, so that 2.50 is not rewritten as 2.5. pandas writes NaN for an empty cell.
DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None)


def iter_parquet_batches(file: Path, columns: TripleColumns) -> Iterator[Batch]:
    import pyarrow
    import pyarrow.parquet

    try:
        with open_stream(file, "rb") as stream, pyarrow.parquet.ParquetFile(stream) as parquet_file:
            validate_triple_count(file, parquet_file.metadata.num_rows)
            names = parquet_file.schema_arrow.names
            layout, row_number = match_columns(str(file), names, columns), 1
            for batch in parquet_file.iter_batches(BATCH_SIZE):
                cells = pl.DataFrame(batch.rename_columns([str(index) for index in range(len(names))]))
                yield Batch(file, "row", layout, cells.fill_nan(None).with_row_index("number", row_number))
                row_number += len(cells)
    except pyarrow.ArrowException as error:
        raise InputError(
            f"{file}: not a readable Parquet file ({error}). Copy or download it again."
        ) from None


def iter_json_lines_batches(file: Path, columns: TripleColumns) -> Iterator[Batch]:
    with open_stream(file) as stream:
        lines = ((number, line) for number, line in enumerate(stream, 1) if not line.isspace())
        records = ((number, _parse_json(file, line.strip(), number)) for number, line in lines)
        yield from _iter_record_batches(file, "line", records, columns)


def iter_json_batches(file: Path, columns: TripleColumns) -> Iterator[Batch]:
    with open_stream(file) as stream:
        text = stream.read(MAX_JSON_BYTES + 1)
    validate_byte_count(file, len(text), MAX_JSON_BYTES)
    if JSON_LINES_PATTERN.match(text):
        yield from iter_json_lines_batches(file, columns)
        return
    document = _parse_json(file, text, 1)
    del text
    if isinstance(document, list):
        yield from _iter_record_batches(file, "row", enumerate(document, 1), columns)
        return
    graph = document.get("elements", document) if isinstance(document, dict) else None  # Cytoscape
    edge_lists = [graph[key] for key in EDGE_LIST_KEYS if key in graph] if isinstance(graph, dict) else []
    if graph is None or len(edge_lists) != 1 or not isinstance(edge_lists[0], list):
        raise InputError(
            f"{file}: not a list of rows. Write it as [{{...}}, {{...}}], an object for each row, or as an "
            f"object with one such list under {' or '.join(map(json.dumps, EDGE_LIST_KEYS))}."
        )
    if isinstance(nodes := graph.get("nodes"), list):
        records = ((number, node) for number, node in enumerate(nodes, 1) if isinstance(node, dict))
        yield from _iter_record_batches(file, "node", records, columns)
    yield from _iter_record_batches(file, "edge", enumerate(edge_lists[0], 1), columns)


def _parse_json(file: Path, text: str, first_line_number: int) -> Any:
    try:
        return DECODER.decode(text)
    except json.JSONDecodeError as error:
        hint = " Name the file .jsonl if it has an object on each line." if error.msg == "Extra data" else ""
        line_number = first_line_number + error.lineno - 1
        raise InputError(f"{file}: line {line_number}: not valid JSON: {error.msg}.{hint}") from None
    except RecursionError:
        raise InputError(f"{file}: the JSON is nested too deeply to be a table.") from None


def _iter_record_batches(
    file: Path, unit: str, records: Iterable[tuple[int, Any]], columns: TripleColumns
) -> Iterator[Batch]:
    """Yield a batch for each set of keys among `BATCH_SIZE` records. `unit` is what their numbers count."""
    for chunk in batched(records, BATCH_SIZE, strict=False):
        groups = defaultdict(list)
        for number, record in chunk:
            if not isinstance(record, dict):
                raise InputError(
                    f'{file}: {unit} {number}: not an object. Write each row as {{"column": "value", ...}}.'
                )
            is_node = unit == "node" or (record.get("type") == "node" and "id" in record)
            record = _flatten_record(record)
            groups[is_node, tuple(record)].append((number, *record.values()))
        for (is_node, names), rows in groups.items():
            numbers, *values = zip(*rows, strict=True)
            if is_node and unit == "node" and find_column(names, NODE_ID_NAMES) is None:
                names, values = (*names, "id"), [*values, tuple(str(number - 1) for number in numbers)]  # D3
            location = f"{file}: {unit} {numbers[0]}"
            layout = match_node_columns(names) if is_node else _match_keys(location, unit, names, columns)
            if layout:
                cells = pl.DataFrame(
                    {str(index): _create_column(column) for index, column in enumerate(values)}
                )
                yield Batch(
                    file, unit, layout, cells.with_columns(number=pl.Series(numbers, dtype=pl.UInt32))
                )


def _match_keys(location: str, unit: str, names: tuple[str, ...], columns: TripleColumns) -> Layout:
    if unit == "edge" and {"source", "target"} <= set(names) and find_column(names, HEAD_NAMES) is None:
        columns = columns.model_copy(
            update={"head": columns.head or "source", "tail": columns.tail or "target"}
        )
    return match_columns(location, names, columns)


def _flatten_record(record: dict[str, Any]) -> dict[str, Any]:
    """Move nested properties to the top level, and convert APOC's and Hetionet's identifiers to strings."""
    for key in PROPERTY_KEYS:
        if isinstance(record.get(key), dict):
            record = record.pop(key) | record
    if record.get("type") == "relationship" and "label" in record:
        del record["type"]
    for key in ("start", "end"):
        if isinstance(node := record.get(key), dict):
            record[key] = node.get("id")
    if "kind" in record:
        if "identifier" in record:
            record["id"] = f"{record['kind']}::{record.pop('identifier')}"
        for key in ("source_id", "target_id"):
            if isinstance(record.get(key), list):
                record[key] = "::".join(map(str, record[key]))
    return record


def _create_column(values: tuple[Any, ...]) -> pl.Series:
    """Return a string column or, if there are nested values, a list column that is null in the other rows."""
    value_types = set(map(type, values))
    if value_types & {list, dict}:
        return pl.Series(
            [[] if isinstance(value, list | dict) else None for value in values], dtype=pl.List(str)
        )
    if bool in value_types:
        values = tuple(json.dumps(value) if isinstance(value, bool) else value for value in values)
    try:
        return pl.Series(values, dtype=pl.String)
    except UnicodeEncodeError:  # JSON can escape a lone surrogate.
        return pl.Series([value and value.encode(errors="replace").decode() for value in values])
