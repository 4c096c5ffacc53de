"""Build the table of a terminology's other names for the entities of a graph."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import polars as pl

from ..artifacts import PathLike, find_terminology, resolve_path
from ..files import read_json
from ..terminology.reader import open_tables
from ..terminology.tables import scan_table
from ..triples.names import normalize_names
from ..triples.store import TripleStore

# `source` is the terminology's format. `restricted` marks licensed content, which must not be redistributed.
ALIAS_SCHEMA = pl.Schema(
    {"alias": pl.String, "name": pl.String, "source": pl.String, "restricted": pl.Boolean}
)
LICENSED_FORMAT = "umls"


def build_alias_table(store: TripleStore, terminology: PathLike, is_private: bool = False) -> pl.DataFrame:
    """Return the rows of `ALIAS_SCHEMA` that link a terminology's names to the entities in `store`.

    A name of several concepts is ambiguous, so it neither has aliases nor is one, unless it is the
    preferred name of exactly one. The time is linear in the sizes of the terminology and the graph.

    Args:
        terminology: An .obo file, a directory of them, a UMLS release, or a project or its artifacts.
        is_private: Whether to mark the rows as restricted even if the terminology is not UMLS.

    Raises:
        InputError: If the terminology cannot be read.
    """
    source = find_terminology(resolve_path(terminology))
    if isinstance(source, Path):
        format_name = read_json(source / "stats.json")["format"]
        batches: Iterable[pl.DataFrame] = scan_table(source, "names").collect_batches()
    else:
        format_name, batches = source.format, open_tables(source)["names"]
    names = pl.concat(_add_keys(batches))
    is_best_sense = pl.col("preferred") == pl.col("preferred").max().over("key")
    names = names.filter(is_best_sense).filter(pl.col("concept").n_unique().over("key") == 1)
    triples = store.to_table()
    entities = pl.concat([triples["head"], triples["tail"]]).unique().sort().alias("entity")
    matches = (
        pl.DataFrame([entities, normalize_names(entities).alias("key")])
        .unique("key", keep="first", maintain_order=True)
        .join(names.select("key", "concept").unique(), on="key")
    )
    return (
        names.join(matches, on="concept", suffix="_entity")
        .filter(pl.col("key") != pl.col("key_entity"))
        .select(
            alias="name",
            name="entity",
            source=pl.lit(format_name.upper()),
            restricted=pl.lit(is_private or format_name == LICENSED_FORMAT),
        )
        .unique()
        .sort("name", "alias")
    )


def _add_keys(batches: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    for batch in batches:
        yield batch.with_columns(key=normalize_names(batch["name"]))


def index_aliases(aliases: pl.DataFrame) -> TripleStore:
    """Index a table of `ALIAS_SCHEMA` as triples from each alias to its entity."""
    return TripleStore.from_table(
        aliases.select("source", head="alias", relation=pl.lit("alias"), tail="name")
    )
