"""Read rows from CSV, TSV, JSON, JSON Lines, Parquet and Arrow files."""

import ast
import json
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from decimal import Decimal
from functools import lru_cache
from pathlib import Path
from typing import Any, TextIO

from ...errors import InputError
from .arrow_parsing import open_records
from .csv_parsing import create_positional_header, find_header, iter_records

MAX_VALUE_LENGTH = 300
MAX_MESSAGE_LENGTH = 500
FLOAT_PATTERN = re.compile(r"-?[0-9]{1,40}\.[0-9]+(?:[eE]\+[0-9]{1,2})?")


def abbreviate_text(text: str, max_length: int = MAX_VALUE_LENGTH) -> str:
    """Return `text` for a message, without its middle if it is longer than `max_length`."""
    if len(text) <= max_length:
        return text
    return f"{text[: max_length // 3]}[...]{text[-2 * max_length // 3 :]}"


@lru_cache(maxsize=1024)
def normalize_column_name(name: str) -> str:
    """Map `Answer Type`, `answerType` and `answer_type` to the same key."""
    return re.sub(r"[\s_-]+", "", name.casefold())


def normalize_text(text: str) -> str:
    """Collapse whitespace and NULs, and apply Unicode NFC, so that equivalent strings are equal."""
    return unicodedata.normalize("NFC", " ".join(text.replace("\0", " ").split()))


def normalize_id(identifier: str) -> str:
    """Strip `identifier` and convert "2044.0" to "2044": pandas casts integers with nulls to floats."""
    identifier = identifier.strip()
    if FLOAT_PATTERN.fullmatch(identifier) and (value := Decimal(identifier)) == int(value):
        return str(int(value))
    return identifier


@dataclass(frozen=True, slots=True)
class Row:
    """A table row with its source location.

    Attributes:
        location: The position in `file`, such as "line 3".
        cells: Values by normalized column name.
        column_names: The name in `file` of each column that the caller accesses under another name.
    """

    file: Path
    location: str
    cells: Mapping[str, Any]
    column_names: Mapping[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"{self.file}: {self.location}"

    def create_error(self, message: str) -> InputError:
        """Return an InputError whose message is prefixed with the file and location.

        A long `message` is abbreviated, since it quotes a cell of any length.
        """
        return InputError(f"{self}: {abbreviate_text(message, MAX_MESSAGE_LENGTH)}")

    def get_column_name(self, column: str) -> str:
        return self.column_names.get(column, column)

    def has_column(self, column: str) -> bool:
        return normalize_column_name(self.get_column_name(column)) in self.cells

    def get_value(self, column: str) -> Any:
        return self.cells.get(normalize_column_name(self.get_column_name(column)))

    def get_text(self, column: str) -> str:
        """Return the value of `column` as a stripped string, or "" if it is missing or null."""
        return self.convert_to_text(self.get_value(column), column)

    def convert_to_text(self, value: Any, column: str) -> str:
        """Convert `value`, which is the cell `column` or an element of it, to a stripped string."""
        if isinstance(value, list | dict | bytes):
            column_name, type_name = self.get_column_name(column), type(value).__name__
            raise self.create_error(f'"{column_name}" contains a {type_name} where a string is expected.')
        if value is None or value != value:  # pandas writes NaN for an empty cell.
            return ""
        return str(value).lower() if isinstance(value, bool) else str(value).strip()

    def get_required_text(self, column: str) -> str:
        """Return `get_text(column)`, raising InputError if it is empty."""
        if text := self.get_text(column):
            return text
        raise self.create_empty_cell_error(column)

    def create_empty_cell_error(self, column: str) -> InputError:
        return self.create_error(
            f'"{self.get_column_name(column)}" is empty. Add a value, or remove the row.'
        )

    def get_mapped_value[T](self, column: str, mapping: Mapping[str, T]) -> T | None:
        """Look up the casefolded text of `column` in `mapping`. Return None if the cell is empty."""
        text = self.get_text(column)
        if text and text.casefold() not in mapping:
            raise self.create_error(
                f'"{self.get_column_name(column)}" is "{text}". Use one of: {", ".join(mapping)}.'
            )
        return mapping.get(text.casefold())

    def get_collection(self, column: str) -> list[Any] | dict[Any, Any]:
        """Return the list or dict in `column`, parsing it if it is a JSON or Python literal, as in CSV."""
        value = self.get_value(column)
        if isinstance(value, list | dict):
            return value
        if not (text := self.get_text(column)):
            return []
        # Python would concatenate the elements of a NumPy array's repr, ['a' 'b'].
        is_array_repr = re.search(r"""[^,:\s]['"]\s+['"]""", text)
        for parse_literal in (json.loads,) if is_array_repr else (json.loads, ast.literal_eval):
            with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
                if isinstance(value := parse_literal(text), list | dict):
                    return value
        raise self.create_error(
            f'"{self.get_column_name(column)}" is not a list. Write it in JSON syntax: ["first", "second"].'
        )


@dataclass(frozen=True)
class _ColumnResolver:
    """Match a file's column names to the column arguments of `read_rows`."""

    required_columns: Sequence[str]
    aliases: Mapping[str, Sequence[str]]
    overrides: Mapping[str, str | int]
    hint: str
    _cache: dict[tuple[str, ...], dict[str, str]] = field(default_factory=dict, init=False)

    @property
    def positions(self) -> list[int]:
        return [position for position in self.overrides.values() if isinstance(position, int)]

    def find_missing_columns(self, names: Sequence[str]) -> list[str]:
        keys, column_names = set(map(normalize_column_name, names)), self._match_names(names)
        expected_names = (
            column_names.get(column, column) for column in (*self.required_columns, *self.overrides)
        )
        return [name for name in dict.fromkeys(expected_names) if normalize_column_name(name) not in keys]

    def resolve(self, location: str, names: Sequence[str]) -> dict[str, str]:
        """Return `Row.column_names`, raising InputError if a column is missing or duplicated in `names`."""
        if (cache_key := tuple(names)) in self._cache:  # JSON files are resolved once per row.
            return self._cache[cache_key]
        names = [name for name in names if normalize_column_name(name)]
        if missing_columns := self.find_missing_columns(names):
            raise InputError(
                f"{location}: no column named {', '.join(map(json.dumps, missing_columns))}; "
                f"found {abbreviate_text(', '.join(names)) or 'none'}. {self.hint}"
            )
        keys = [normalize_column_name(name) for name in names]
        if len(set(keys)) < len(keys):
            duplicate_name = next(name for name in names if keys.count(normalize_column_name(name)) > 1)
            raise InputError(
                f'{location}: two columns are named "{abbreviate_text(duplicate_name)}". Rename one.'
            )
        return self._cache.setdefault(cache_key, self._match_names(names))

    def _match_names(self, names: Sequence[str]) -> dict[str, str]:
        column_names = {column: str(name) for column, name in self.overrides.items()}
        unassigned_keys = set(map(normalize_column_name, names))
        unassigned_keys -= set(map(normalize_column_name, column_names.values()))
        for column, aliases in self.aliases.items():
            for name in (column, *aliases):
                if normalize_column_name(name) in unassigned_keys:
                    column_names.setdefault(column, name)
        return column_names


def read_rows(
    path: Path,
    required_columns: Sequence[str],
    *,
    aliases: Mapping[str, Sequence[str]] | None = None,
    overrides: Mapping[str, str | int] | None = None,
    missing_column_hint: str = "Add or rename the column.",
) -> Iterator[Row]:
    """Iterate over the non-empty rows of a table, selecting the parser by file extension.

    Rows are accessed by the caller's column names, whichever alias or override matched.

    Args:
        aliases: For each column, the names to try in order if the file lacks the column's own name.
        overrides: For each column, a user-specified name that must exist in the file. Integers are
            one-based positions in a CSV or TSV file with no header.
        missing_column_hint: The last sentence of the error message for a missing column.

    Raises:
        InputError: If the file cannot be parsed, or lacks one of `required_columns` or `overrides`.
    """
    reader = TABLE_READERS.get(path.suffix.lower())
    if reader is None:
        raise InputError(f"{path}: unsupported table format. Save it as one of: {', '.join(TABLE_READERS)}.")
    resolver = _ColumnResolver(required_columns, aliases or {}, overrides or {}, missing_column_hint)
    if resolver.positions and reader is not _read_delimited:
        raise InputError(f"{path}: column positions apply only to CSV and TSV files. Use column names.")
    return reader(path, resolver)


@contextmanager
def open_text(path: Path, newline: str = "") -> Iterator[TextIO]:
    """Open a UTF-8 file, converting decoding and OS errors to InputError."""
    try:
        with path.open(encoding="utf-8-sig", newline=newline) as file:
            yield file
    except UnicodeDecodeError:
        raise InputError(f'{path}: not UTF-8 text. Save it as UTF-8 (in Excel, "CSV UTF-8").') from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}.") from None


def _read_delimited(path: Path, resolver: _ColumnResolver) -> Iterator[Row]:
    with open_text(path) as file:
        lines = file.readlines()
    if resolver.positions:
        header = create_positional_header(lines, max(resolver.positions))
    else:
        header = find_header(lines, lambda names: len(resolver.find_missing_columns(names)))
    column_names = resolver.resolve(f"{path}: line {header.line_number or 1}", header.names)
    keys, column_count = [normalize_column_name(name) for name in header.names], header.column_count
    for line_number, cells in iter_records(path, lines, header):
        cells = [cell.strip() for cell in cells]
        row = Row(path, f"line {line_number}", dict(zip(keys, cells, strict=False)), column_names)
        if any(cells[column_count:]):
            raise row.create_error(
                f"more cells than the table's {column_count} columns. "
                f"Quote values that contain {header.delimiter!r}, or name the extra column."
            )
        if resolver.positions:
            is_header = all(row.get_text(name).casefold() == name for name in resolver.required_columns)
        else:
            is_header = cells == header.names  # Concatenated files repeat their header.
        if any(cells) and not is_header:
            yield row


def _parse_json(text: str, path: Path, first_line_number: int = 1) -> Any:
    try:
        # Keep numbers as strings, so that 2.50 is not rewritten as 2.5.
        return json.loads(text, parse_int=str, parse_float=str)
    except json.JSONDecodeError as error:
        hint = " Name the file .jsonl if it has an object on each line." if error.msg == "Extra data" else ""
        if path.suffix.lower() != ".json" and text.startswith("["):
            hint = " Name the file .json if it is one list of objects."
        raise InputError(
            f"{path}: line {first_line_number + error.lineno - 1}: not valid JSON: {error.msg}.{hint}"
        ) from None
    except RecursionError:
        raise InputError(f"{path}: the JSON is nested too deeply to be a table.") from None


def _create_json_row(path: Path, location: str, record: Any, resolver: _ColumnResolver) -> Row:
    if not isinstance(record, dict):
        raise InputError(f'{path}: {location}: not an object. Write each row as {{"column": "value", ...}}.')
    column_names = resolver.resolve(f"{path}: {location}", list(record))
    return Row(
        path, location, {normalize_column_name(name): value for name, value in record.items()}, column_names
    )


def _read_json(path: Path, resolver: _ColumnResolver) -> Iterator[Row]:
    with open_text(path) as file:
        records = _parse_json(file.read(), path)
    if not isinstance(records, list):
        raise InputError(
            f"{path}: not a list of rows. Write it as [{{...}}, {{...}}], an object for each row."
        )
    for row_number, record in enumerate(records, 1):
        yield _create_json_row(path, f"row {row_number}", record, resolver)


def _read_json_lines(path: Path, resolver: _ColumnResolver) -> Iterator[Row]:
    with open_text(path) as file:
        for line_number, line in enumerate(file, 1):
            if line.strip():
                record = _parse_json(line.strip(), path, line_number)
                yield _create_json_row(path, f"line {line_number}", record, resolver)


def _read_columnar(path: Path, resolver: _ColumnResolver) -> Iterator[Row]:
    with open_records(path) as (names, records):
        column_names = resolver.resolve(str(path), names)
        keys = [normalize_column_name(name) for name in names]
        for row_number, record in enumerate(records, 1):
            yield Row(path, f"row {row_number}", dict(zip(keys, record, strict=True)), column_names)


TABLE_READERS: dict[str, Callable[[Path, _ColumnResolver], Iterator[Row]]] = {
    ".csv": _read_delimited,
    ".tsv": _read_delimited,
    ".txt": _read_delimited,
    ".json": _read_json,
    ".jsonl": _read_json_lines,
    ".ndjson": _read_json_lines,
    ".parquet": _read_columnar,
    ".arrow": _read_columnar,
}
