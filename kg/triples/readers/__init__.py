"""Read triples from files. Importing this package does not import polars."""

from pathlib import Path
from typing import TYPE_CHECKING

from ..triple import Triple
from .columns import TripleColumns

if TYPE_CHECKING:
    import polars as pl

__all__ = ["TripleColumns", "list_triple_files", "read_triples"]


def list_triple_files(path: Path) -> list[Path]:
    return sorted(path.glob("en_*.csv") if path.is_dir() else [path])


def read_triples(path: Path | str, columns: TripleColumns | None = None) -> pl.DataFrame:
    """Read Parquet, CSV and TSV files whose columns are head, relation, tail and optionally source."""
    import polars as pl

    tables = []
    for file in list_triple_files(Path(path)):
        if file.suffix == ".parquet":
            table = pl.read_parquet(file)
        else:
            separator = "#" if file.name.startswith("en_") else "\t" if file.suffix == ".tsv" else ","
            table = pl.read_csv(
                file,
                has_header=False,
                separator=separator,
                infer_schema=False,
                quote_char='"' if separator == "," else None,
                truncate_ragged_lines=True,
            )
            table.columns = list(Triple._fields[: table.width])
            table = table.filter(~pl.col("relation").is_in(["relation", "attribute"])).drop_nulls("tail")
        tables.append(table if "source" in table else table.with_columns(source=pl.lit(file.name)))
    return pl.concat(tables).unique(maintain_order=True)
