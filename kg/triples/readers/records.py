"""Split delimited text into records and cells, with vectorized regular expressions.

`polars.read_csv` reports no line numbers, and accepts neither a space before a quoted cell nor a file that
mixes quoted cells with literal quotes.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from ...errors import InputError
from .files import open_stream

BLOCK_LENGTH = 1 << 23  # in characters
MAX_RECORD_LENGTH = 1 << 18  # in bytes
# These delimiters are rare in text, so files that use them are often written without quoting.
UNQUOTED_DELIMITERS = "\t|"


@dataclass(frozen=True)
class Dialect:
    """RFC 4180 with any delimiter. A cell that is not correctly quoted is literal text."""

    delimiter: str
    has_backslash_escapes: bool = False

    @property
    def escaped_delimiter(self) -> str:
        return rf"\x{ord(self.delimiter):02x}"

    @property
    def quoted_pattern(self) -> str:
        if self.has_backslash_escapes:
            return r'"(?:[^"\\]|\\.|"")*"'
        if self.delimiter in UNQUOTED_DELIMITERS:  # Stray quotes in two rows must not merge the rows.
            return rf' *"(?:(?:[^"\n]|"")*|(?:[^"{self.escaped_delimiter}]|"")*)" *'
        return r' *"(?:[^"]|"")*" *'

    @property
    def cell_pattern(self) -> str:
        return rf"(?:{self.quoted_pattern}|[^{self.escaped_delimiter}\n]*)"

    def split_records(self, text: str) -> pl.Series:
        """Split `text`, which ends in a line feed, into records without their terminator."""
        lines = split_lines(text)
        delimiter = self.escaped_delimiter
        closed_cell = rf'(?:{self.quoted_pattern}| *(?:[^ "{delimiter}][^{delimiter}]*)?)'
        quoted_lines = lines.filter(lines.str.contains('"', literal=True))
        if quoted_lines.str.contains(rf"^{closed_cell}(?:{delimiter}{closed_cell})*$").all():
            return lines  # No quoted cell spans lines.
        pattern = rf"{self.cell_pattern}(?:{self.escaped_delimiter}{self.cell_pattern})*\n"
        return pl.Series([text]).str.extract_all(pattern).item().str.strip_suffix("\n").alias("record")

    def split_cells(self, records: pl.Series) -> pl.Series:
        """Return the list of unquoted cells of each record."""
        if not records.str.contains('"', literal=True).any():
            return records.str.split(self.delimiter)
        cell = pl.element().str.strip_suffix(self.delimiter)
        content = cell.str.strip_chars(" ").str.strip_prefix('"').str.strip_suffix('"')
        escapes = {'""': '"', **({'\\"': '"', "\\\\": "\\"} if self.has_backslash_escapes else {})}
        is_quoted = cell.str.contains(f"^{self.quoted_pattern}$")
        cells = (records + self.delimiter).str.extract_all(self.cell_pattern + self.escaped_delimiter)
        return cells.list.eval(pl.when(is_quoted).then(content.str.replace_many(escapes)).otherwise(cell))

    def has_unclosed_quote(self, records: pl.Series) -> pl.Series:
        """Return whether each record has a cell that starts with a quote and has an odd number of them."""
        if self.delimiter in UNQUOTED_DELIMITERS:
            return records.is_null()
        delimiter = self.escaped_delimiter
        paired_quotes = rf'[^"{delimiter}]*(?:"[^"{delimiter}]*"[^"{delimiter}]*)*'
        cell = rf'(?:{self.quoted_pattern}|{paired_quotes}| *[^ "{delimiter}][^{delimiter}]*)'
        return ~records.str.contains(rf"^{cell}(?:{delimiter}{cell})*$")


def split_lines(text: str) -> pl.Series:
    # The leading line feed prevents polars from taking the first characters for a compression header.
    return pl.read_lines(b"\n" + text.encode(), name="record").to_series().slice(1)


def iter_records(file: Path, dialect: Dialect | None) -> Iterator[pl.DataFrame]:
    """Yield batches with the columns `record` and `number`, its first line. With no dialect, yield lines."""
    line_number, remainder = 1, ""
    with open_stream(file) as stream:
        while text := remainder + (block := stream.read(BLOCK_LENGTH)):
            text += "\n"
            records = dialect.split_records(text) if dialect else split_lines(text)
            line_counts = records.str.count_matches("\n", literal=True) + 1
            batch = pl.DataFrame(
                [records, (line_counts.cum_sum() - line_counts + line_number).alias("number")]
            )
            lengths = records.str.len_bytes() + 1
            for number in batch["number"].filter(lengths > MAX_RECORD_LENGTH).head(1):
                raise InputError(
                    f"{file}: line {number} is longer than the limit of {MAX_RECORD_LENGTH:,} bytes. "
                    "Write one triple on each line."
                )
            if len(block) < BLOCK_LENGTH:
                yield batch
                return
            # The block may end inside a quoted cell, so its last records are parsed again with the next one.
            complete_count = int((lengths.cum_sum(reverse=True) > MAX_RECORD_LENGTH).sum())
            remainder = records.slice(complete_count).str.join("\n").item()
            line_number = batch["number"][complete_count]
            yield batch.head(complete_count)
