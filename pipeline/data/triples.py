"""Read (head, relation, tail, source) triples from SLAKE's KG directory or from a user's tables."""

import csv
import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError
from .tables.csv_parsing import Header, iter_records
from .tables.table_io import TABLE_READERS, normalize_column_name, normalize_text, open_text, read_rows

MAX_TRIPLES = 100_000
MAX_TOTAL_BYTES = 50_000_000
COLUMN_ALIASES = {
    "head": ["subject", "entity"],
    "relation": ["predicate", "relationship", "attribute", "property"],
    "tail": ["object", "value", "target"],
    "source": ["reference", "citation"],
}
REQUIRED_COLUMNS = ["head", "relation", "tail"]
STRUCTURED_SUFFIXES = {".json", ".jsonl", ".ndjson", ".parquet"}
SPREADSHEET_SUFFIXES = {".xlsx", ".xls", ".ods", ".numbers"}
DELIMITERS = "#\t|;,"  # A tie selects the first, which is the rarest in text.
SAMPLE_LINE_COUNT = 200
SLAKE_HEADER_PATTERN = re.compile(r"\w+#attribute#value\s*")
CONTROL_CHARACTER_PATTERN = re.compile(r"[\x00-\x1f\x7f]")

logger = logging.getLogger(__name__)

# The location of a row in its file, and its cells in the order of `Triple`'s fields.
Record = tuple[str, list[str]]


class Triple(NamedTuple):
    """A knowledge graph triple. `source` is its provenance, which is used in citations."""

    head: str
    relation: str
    tail: str
    source: str


def list_triple_files(path: Path) -> list[Path]:
    """List `path` if it is a file, or else the directory's tables (only en_*.csv, if it has any).

    Raises:
        InputError: If there is no such file, or the files exceed `MAX_TOTAL_BYTES` together.
    """
    if not path.exists():
        raise InputError(f"{path} does not exist. Name a file of triples, or a directory of such files.")
    files = [path]
    if path.is_dir():
        suffixes = sorted(TABLE_READERS.keys() - {".txt"})
        # SLAKE's files without the prefix hold the same tables in Chinese.
        files = sorted(path.glob("en_*.csv")) or sorted(
            file
            for file in path.glob("[!.~]*")  # excludes hidden files and spreadsheet lock files
            if file.suffix.lower() in suffixes and file.is_file()
        )
        if not files:
            raise InputError(f"{path} has no file of triples. Add one that ends in {', '.join(suffixes)}.")
    if (byte_count := sum(file.stat().st_size for file in files)) > MAX_TOTAL_BYTES:
        raise InputError(
            f"{path} holds {byte_count / 1e6:,.0f} MB of triples, and the limit is "
            f"{MAX_TOTAL_BYTES / 1e6:.0f} MB. Keep only the entities and relations that questions ask about."
        )
    return files


def read_triples(path: Path | str) -> list[Triple]:
    """Read the distinct triples of a file or directory, in file order. `source` defaults to the file's name.

    Spellings of one relation, such as "Treatment" and "treatment", are replaced with the most frequent one.

    Raises:
        InputError: If a row is malformed, a file has no triple, or there are more than `MAX_TRIPLES`.
    """
    triples: dict[Triple, None] = {}
    for file in list_triple_files(Path(path).expanduser()):
        for triple in _iter_file_triples(file):
            triples[triple] = None
            if len(triples) > MAX_TRIPLES:
                raise InputError(
                    f"{path} has more than the limit of {MAX_TRIPLES:,} triples. Keep only the entities and "
                    "relations that questions ask about."
                )
    return _unify_relations(list(triples))


def _unify_relations(triples: list[Triple]) -> list[Triple]:
    spellings: dict[str, str] = {}
    canonical_names = {}
    for relation, _ in Counter(triple.relation for triple in triples).most_common():
        key = unicodedata.normalize("NFKC", relation).casefold().replace("_", " ").rstrip(".")
        canonical_names[relation] = spellings.setdefault(key, relation)
    return list(
        dict.fromkeys(triple._replace(relation=canonical_names[triple.relation]) for triple in triples)
    )


def _iter_file_triples(file: Path) -> Iterator[Triple]:
    suffix, is_empty = file.suffix.lower(), True
    if suffix in SPREADSHEET_SUFFIXES:
        raise InputError(f'{file}: {suffix} is not supported. Save the sheet as "CSV UTF-8".')
    iter_file_records = _iter_structured_records if suffix in STRUCTURED_SUFFIXES else _iter_text_records
    for location, cells in iter_file_records(file):
        head, relation, tail, source = map(_normalize_cell, [*cells, "", "", ""][:4])
        if not (head and relation and tail):
            raise InputError(
                f"{file}: {location}: expected a head, a relation and a tail, found "
                f"{[head, relation, tail]}. Add the missing value, or remove the row."
            )
        is_empty = False
        yield Triple(head, relation, tail, source or file.name)
    if is_empty:
        raise InputError(
            f"{file}: no (head, relation, tail) row was found. Write one triple on each line, separated by "
            "commas, semicolons, tabs, '|' or '#'."
        )


def _normalize_cell(cell: str) -> str:
    return normalize_text(CONTROL_CHARACTER_PATTERN.sub(" ", cell))


def _iter_structured_records(file: Path) -> Iterator[Record]:
    for row in read_rows(file, REQUIRED_COLUMNS, aliases=COLUMN_ALIASES):
        yield row.location, [row.get_text(column) for column in Triple._fields]


def _iter_text_records(file: Path) -> Iterator[Record]:
    with open_text(file) as stream:
        lines = stream.readlines()
    if lines and SLAKE_HEADER_PATTERN.fullmatch(lines[0]):
        return _iter_slake_records(lines)
    return _iter_delimited_records(file, lines)


def _iter_slake_records(lines: Sequence[str]) -> Iterator[Record]:
    """Parse SLAKE's unquoted format. One line is a single quote character, and one tail contains '#'."""
    for line_number, line in enumerate(lines[1:], start=2):
        if "#" in line:
            yield f"line {line_number}", [cell.replace("#", ": ") for cell in line.split("#", maxsplit=2)]


def _iter_delimited_records(file: Path, lines: Sequence[str]) -> Iterator[Record]:
    header = _detect_header(lines)
    column_indices = _match_columns(header.names)
    if len(column_indices) < len(REQUIRED_COLUMNS):
        raise InputError(f'{file}: line {header.line_number}: no column is named "head". Rename one.')
    for line_number, cells in iter_records(file, lines, header):
        cells = [cell.strip() for cell in cells]
        value_count = sum(map(bool, cells))
        if any(cells[header.column_count :]):
            raise InputError(
                f"{file}: line {line_number}: expected {header.column_count} cells, found {cells}. Quote a "
                f"name that contains {header.delimiter!r}, or use one row for each tail. If the file has "
                "more columns, name them in a header: head, relation, tail, source."
            )
        if value_count == 1:
            logger.warning("%s: line %d has only one value, and was skipped.", file, line_number)
        elif value_count and not _is_header(cells):  # Concatenated files repeat their header.
            yield f"line {line_number}", [cells[i] if i < len(cells) else "" for i in column_indices]


def _detect_header(lines: Sequence[str]) -> Header:
    """Return the first header line or, if there is none, the delimiter that gives the most 3-cell rows."""
    scores = {}
    for delimiter in DELIMITERS:
        cell_counts = []
        reader = csv.reader(lines[:SAMPLE_LINE_COUNT], delimiter=delimiter, skipinitialspace=True)
        with suppress(csv.Error):  # With the wrong delimiter, a cell can exceed csv.field_size_limit().
            for cells in reader:
                if _is_header(cells) and 3 not in cell_counts:
                    return Header(reader.line_num, delimiter, [cell.strip() for cell in cells])
                cell_counts.append(sum(bool(cell.strip()) for cell in cells))
        scores[delimiter] = (sum(cell_count >= 3 for cell_count in cell_counts), cell_counts.count(3))
    return Header(0, max(scores, key=scores.__getitem__), REQUIRED_COLUMNS)


def _find_column(names: Sequence[str], column: str) -> int | None:
    keys = [normalize_column_name(name) for name in names]
    return next((keys.index(name) for name in (column, *COLUMN_ALIASES[column]) if name in keys), None)


def _is_header(cells: Sequence[str]) -> bool:
    return all(_find_column(cells, column) is not None for column in ("relation", "tail"))


def _match_columns(names: Sequence[str]) -> list[int]:
    """Return the index of each of `Triple`'s fields in `names`, or [] if the head column is ambiguous.

    The head column may have any name, such as "disease", if it is the only candidate.
    """
    head, relation, tail, source = (_find_column(names, column) for column in Triple._fields)
    if head is None:
        candidates = [i for i, name in enumerate(names) if name and i not in (relation, tail, source)]
        if not candidates and source is not None:  # an edge list: source, relation, target
            candidates, source = [source], None
        if len(candidates) != 1:
            return []
        head = candidates[0]
    return [index for index in (head, relation, tail, source) if index is not None]
