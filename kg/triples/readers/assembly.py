"""Combine the files of a graph into one table of normalized, distinct triples."""

import logging
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl
from tqdm import tqdm

from ...errors import InputError
from ..triple import Triple
from .columns import COLUMNS_ADVICE, TripleColumns
from .delimited import iter_delimited_batches
from .files import (
    JSON_LINES_SUFFIXES,
    RDF_SUFFIXES,
    UNSUPPORTED_SUFFIXES,
    count_lines,
    get_format_suffix,
    list_triple_files,
    validate_triple_count,
)
from .headers import create_empty_file_error
from .rdf import iter_statements, label_statements
from .structured import iter_json_batches, iter_json_lines_batches, iter_parquet_batches
from .tables import (
    BLANK_PATTERN,
    ID_SPACE_SEPARATOR,
    Batch,
    extract_edges,
    extract_nodes,
    validate_wide_table,
)

STRUCTURED_READERS = {
    ".json": iter_json_batches,
    ".parquet": iter_parquet_batches,
    **dict.fromkeys(JSON_LINES_SUFFIXES, iter_json_lines_batches),
}
MULTILINE_SUFFIXES = (".json", ".jsonld", ".ttl", ".trig", ".rdf", ".owl")
IDENTIFIER_PATTERN = r"^\d+$|::"
NEGATED_RELATION_PATTERN = r"(?i)^neg_"  # SemMedDB's NEG_TREATS
UNNORMALIZED_PATTERN = r"[^ -~]|  |^ | $"  # Printable ASCII with single spaces is already normalized.
PROGRESS_DELAY_SECONDS = 1

logger = logging.getLogger(__name__)


@dataclass
class GraphBuilder:
    """Accumulate the edges, node labels and RDF statements of the files under `path`."""

    path: Path
    columns: TripleColumns
    edges: list[pl.DataFrame] = field(default_factory=list)
    nodes: list[pl.DataFrame] = field(default_factory=list)
    statements: list[pl.DataFrame] = field(default_factory=list)
    triple_count: int = 0
    negated_count: int = 0

    def add_file(self, file: Path) -> None:
        suffix = get_format_suffix(file)
        if suffix in UNSUPPORTED_SUFFIXES:
            raise InputError(f"{file}: {suffix} is not supported. {UNSUPPORTED_SUFFIXES[suffix]}")
        has_row_per_line = suffix not in MULTILINE_SUFFIXES
        line_count = None if suffix == ".parquet" else count_lines(file, has_row_per_line)
        with tqdm(
            desc=f"Reading {file.name}",
            total=line_count if has_row_per_line else None,
            unit="row",
            unit_scale=True,
            delay=PROGRESS_DELAY_SECONDS,
            disable=None,
        ) as progress_bar:
            for row_count in self._add_rdf(file) if suffix in RDF_SUFFIXES else self._add_table(file):
                validate_triple_count(self.path, self.triple_count)
                progress_bar.update(row_count)

    def add_node_file(self, file: Path) -> None:
        """Add the labels of a table that the user did not name, which may be unrelated to the edges."""
        try:
            for batch in _iter_batches(file, TripleColumns()):
                if batch.layout.node_id is None:
                    return
                self.nodes.append(extract_nodes(batch))
        except InputError as error:
            logger.warning("No node labels were read from %s", error)

    def build_table(self) -> pl.DataFrame:
        tables = [_label_edges(self.path, pl.concat(self.edges), self.nodes)] if self.edges else []
        if self.statements:
            tables.append(label_statements(self.path, pl.concat(self.statements)))
        if self.negated_count:
            logger.warning(
                "%s: skipped %d negated row(s), which are not facts.", self.path, self.negated_count
            )
        if not tables:
            raise InputError(
                f"{self.path} has only a table of nodes (id and name). Name the directory that holds the "
                f"edges. {COLUMNS_ADVICE} For a table with a column for each relation, set only head."
            )
        if (table := pl.concat(tables)).is_empty():
            raise InputError(f"{self.path} has no triple that is stated as true. Add one.")
        return _normalize_table(table)

    def _add_rdf(self, file: Path) -> Iterator[int]:
        previous_count = self.triple_count
        for statements in iter_statements(file):
            self.statements.append(statements)
            self.triple_count += len(statements)
            yield len(statements)
        if self.triple_count == previous_count:
            raise InputError(f"{file} has no RDF statement. Add one, or remove the file.")

    def _add_table(self, file: Path) -> Iterator[int]:
        edges: list[pl.DataFrame] = []
        nodes: list[pl.DataFrame] = []
        for batch in _iter_batches(file, self.columns):
            if batch.layout.node_id is not None:
                nodes.append(extract_nodes(batch))
            if batch.layout.head is not None:
                if batch.layout.is_wide and self.columns.head is None and not edges:
                    validate_wide_table(batch)
                    logger.info("%s: each column is read as a relation of the first.", file)
                edges.append(extract_edges(batch))
                self.triple_count += len(edges[-1])
            yield len(batch.cells)
        if not edges and nodes:
            self.nodes += nodes
            return
        if not any(map(len, edges)):
            raise create_empty_file_error(file)
        table = pl.concat(edges)
        if not table["number"].is_sorted():  # JSON rows are batched by their keys.
            table = table.sort("number", maintain_order=True)
        is_negated = pl.col("is_negated") | pl.col("relation").str.contains(NEGATED_RELATION_PATTERN)
        source = (
            pl.when(pl.col("source").str.contains(BLANK_PATTERN)).then(pl.lit(file.name)).otherwise("source")
        )
        facts = table.remove(is_negated).select("head", "relation", "tail", source=source)
        self.negated_count += len(table) - len(facts)
        self.edges.append(_label_edges(file, facts, nodes) if nodes else facts)


def assemble_triples(path: Path, columns: TripleColumns) -> pl.DataFrame:
    builder = GraphBuilder(path, columns)
    for file in list_triple_files(path):
        if path.is_dir() or file == path:
            builder.add_file(file)
        else:
            builder.add_node_file(file)
    return builder.build_table()


def _iter_batches(file: Path, columns: TripleColumns) -> Iterator[Batch]:
    return STRUCTURED_READERS.get(get_format_suffix(file), iter_delimited_batches)(file, columns)


def _label_edges(path: Path, edges: pl.DataFrame, node_tables: list[pl.DataFrame]) -> pl.DataFrame:
    """Replace each head and tail that is a node's identifier with the node's label."""
    endpoints = pl.col("head", "tail")
    if node_tables:
        nodes = pl.concat(node_tables).unique(maintain_order=True)
        for identifier, _ in nodes.filter(pl.col("id").is_duplicated()).head(1).rows():
            raise InputError(
                f'{path}: the node identifier "{identifier.split(ID_SPACE_SEPARATOR)[-1]:.40}" has several '
                "names. Give each node its own identifier."
            )
        edges = edges.with_columns(endpoints.replace(nodes["id"], nodes["label"]))
    if edges.select(pl.any_horizontal(endpoints.str.contains(ID_SPACE_SEPARATOR)).any()).item():
        edges = edges.with_columns(endpoints.str.replace(f"^.*{ID_SPACE_SEPARATOR}", ""))
    if len(edges) and edges["head"].head(1000).str.contains(IDENTIFIER_PATTERN).all():
        logger.warning(
            '%s: the heads are identifiers, such as "%.40s", which a question cannot name. Put a table with '
            "the columns id and name in the same directory, and name that directory.",
            *(path, edges["head"][0]),
        )
    return edges


def _normalize_table(table: pl.DataFrame) -> pl.DataFrame:
    """Normalize whitespace, Unicode form and the spelling of relations, and remove duplicates."""
    for column in Triple._fields:
        values = table[column].filter(table[column].str.contains(UNNORMALIZED_PATTERN)).unique()
        normalized_values = (
            values.str.replace_all(r"[\s\x00-\x1f\x7f]+", " ").str.strip_chars().str.normalize("NFC")
        )
        if (is_changed := values != normalized_values).any():
            replacements = values.filter(is_changed), normalized_values.filter(is_changed)
            table = table.with_columns(pl.col(column).replace(*replacements))
    table = _remove_duplicates(table)
    counts = table.group_by("relation", maintain_order=True).len()
    spellings: dict[str, str] = {}
    renamed_relations = {}
    for relation in counts.sort("len", descending=True, maintain_order=True)["relation"]:
        key = unicodedata.normalize("NFKC", relation).casefold().replace("_", " ").rstrip(".")
        if spellings.setdefault(key, relation) != relation:
            renamed_relations[relation] = spellings[key]
    if renamed_relations:
        table = _remove_duplicates(table.with_columns(pl.col("relation").replace(renamed_relations)))
    return table.rechunk()


def _remove_duplicates(table: pl.DataFrame) -> pl.DataFrame:
    """Equivalent to `unique(maintain_order=True)`, but compare only the rows whose hash is repeated."""
    hashes = table.hash_rows()
    sorted_hashes = np.sort(hashes.to_numpy())
    repeated_hashes = pl.Series(sorted_hashes[1:][sorted_hashes[1:] == sorted_hashes[:-1]])
    candidates = table.with_row_index().filter(hashes.is_in(repeated_hashes.implode()))
    is_retained = np.ones(len(table), bool)
    is_retained[candidates.remove(pl.struct(table.columns).is_first_distinct())["index"].to_numpy()] = False
    return table.filter(is_retained)
