"""Stream the RRF files of a UMLS release in batches."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl
import pyarrow as pa
from pyarrow import csv

from ..errors import InputError
from .tables import TableName

RRF_FIELDS = {
    "MRCONSO.RRF": "CUI LAT TS LUI STT SUI ISPREF AUI SAUI SCUI SDUI SAB TTY CODE STR SRL SUPPRESS CVF",
    "MRREL.RRF": "CUI1 AUI1 STYPE1 REL CUI2 AUI2 STYPE2 RELA RUI SRUI SAB SL RG DIR SUPPRESS CVF",
    "MRSTY.RRF": "CUI TUI STN STY ATUI CVF",
    "MRDEF.RRF": "CUI AUI ATUI SATUI SAB DEF SUPPRESS CVF",
}
BATCH_BYTES = 16 << 20
# MRDEF has no language column. Its translations come from sources such as MSHCZE and SCTSPA.
TRANSLATED_SOURCE_PATTERN = r"^(MSH|MDR|SCT).{3}$|_SPA$"


def read_umls(files: list[Path], vocabularies: list[str] | None) -> dict[TableName, Iterator[pl.DataFrame]]:
    """Return an iterator over the batches of each table, in file order.

    Args:
        files: The release's RRF files. MRDEF.RRF is optional.
        vocabularies: The sources (SAB) to keep, or None for all sources.
    """
    paths = {path.name: path for path in files}
    has_definitions = "MRDEF.RRF" in paths and paths["MRDEF.RRF"].stat().st_size > 0
    row_filter = pl.col("SUPPRESS") == "N"
    if vocabularies:
        row_filter &= pl.col("SAB").is_in(vocabularies)
    return {
        "names": _read_names(paths["MRCONSO.RRF"], row_filter, vocabularies or []),
        "types": _read_types(paths["MRSTY.RRF"]),
        "definitions": _read_definitions(paths["MRDEF.RRF"], row_filter) if has_definitions else iter([]),
        "facts": _read_triples(paths["MRREL.RRF"], row_filter),
    }


def _read_names(path: Path, row_filter: pl.Expr, vocabularies: list[str]) -> Iterator[pl.DataFrame]:
    is_preferred = (pl.col("TS") == "P") & (pl.col("STT") == "PF") & (pl.col("ISPREF") == "Y")
    sources: set[str] = set()
    for batch in _read_batches(path, "CUI LAT TS STT ISPREF SAB STR SUPPRESS"):
        english_rows = batch.filter(LAT="ENG")
        sources.update(english_rows["SAB"].unique())
        yield english_rows.filter(row_filter).select(concept="CUI", name="STR", preferred=is_preferred)
    if missing_sources := [source for source in vocabularies if source not in sources]:
        raise InputError(
            f"{path} has no English names from {', '.join(missing_sources)}. "
            f"Choose terminology.vocabularies among {', '.join(sorted(sources))}."
        )


def _read_types(path: Path) -> Iterator[pl.DataFrame]:
    for batch in _read_batches(path, "CUI TUI STY"):
        yield batch.select(concept="CUI", code="TUI", type="STY")


def _read_definitions(path: Path, row_filter: pl.Expr) -> Iterator[pl.DataFrame]:
    is_english = ~pl.col("SAB").str.contains(TRANSLATED_SOURCE_PATTERN)
    for batch in _read_batches(path, "CUI SAB DEF SUPPRESS"):
        yield batch.filter(row_filter, is_english).select(concept="CUI", definition="DEF")


def _read_triples(path: Path, row_filter: pl.Expr) -> Iterator[pl.DataFrame]:
    # Some sources, such as MeSH, have only the coarse label REL (CHD, PAR, RO...).
    relation = pl.when(pl.col("RELA") != "").then("RELA").otherwise("REL")
    for batch in _read_batches(path, "CUI1 REL CUI2 RELA SAB SUPPRESS"):
        rows = batch.filter(row_filter, pl.col("CUI1") != pl.col("CUI2"))
        # An MRREL row states the triple (CUI2, RELA, CUI1).
        yield rows.select(head="CUI2", relation=relation, tail="CUI1")


def _read_batches(path: Path, columns: str) -> Iterator[pl.DataFrame]:
    """Yield the space-separated `columns` of an RRF file, about `BATCH_BYTES` of input at a time."""
    fields = RRF_FIELDS[path.name].split()
    try:
        with csv.open_csv(
            path,
            # Arrow reports the number of an invalid row only in single-threaded mode.
            csv.ReadOptions(column_names=[*fields, "end"], block_size=BATCH_BYTES, use_threads=False),
            csv.ParseOptions(delimiter="|", quote_char=False),
            csv.ConvertOptions(
                include_columns=columns.split(), column_types=dict.fromkeys(fields, pa.string())
            ),
        ) as reader:
            for batch in reader:
                yield pl.DataFrame(batch)
    except pa.ArrowInvalid as error:
        raise InputError(
            f"{path}: {error}\nEach row must be UTF-8 text with {len(fields)} fields, each terminated by "
            "'|'. If the file was truncated or edited, extract it again."
        ) from None
