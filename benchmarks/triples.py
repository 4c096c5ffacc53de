"""Benchmark indexing and querying a generated graph that has PrimeKG's size, columns and skewed degrees."""

import os
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl

from kg.triples.cache import CACHE_DIRECTORY_VARIABLE, get_cache_directory
from kg.triples.names import normalize_name
from kg.triples.store import open_store

from .harness import ResultRow, compare_timings, require

TRIPLE_COUNT = 8_000_000
ENTITY_COUNT = 130_000
CHUNK_SIZE = 500_000
RELATIONS = ("synergistic interaction", "expression present", "ppi", "associated with", "indication")
RELATION_PROBABILITIES = (0.35, 0.37, 0.12, 0.155, 0.005)
COLUMNS = {"x_name": "head", "display_relation": "relation", "y_name": "tail"}


def generate_names(generator: np.random.Generator) -> list[str]:
    """Return distinct names of one to four words. One in 30 has a comma, and is therefore quoted in CSV."""
    syllables = ["ba", "cor", "di", "fen", "gly", "ho", "lin", "my", "neu", "ox", "pra", "tis"]
    words = ["".join(word) for word in generator.choice(syllables, (5000, 3))]
    return [
        " ".join([*generator.choice(words[:500], index % 4).tolist(), f"{words[index % 5000]}{index}"])
        + (", type 2" if index % 30 == 0 else "")
        for index in range(ENTITY_COUNT)
    ]


def write_graph(path: Path, names: list[str], triple_count: int, generator: np.random.Generator) -> None:
    entities = pl.DataFrame({"name": names}).with_row_index()
    entities = entities.select(
        "index",
        id=pl.format("DB{}", "index"),
        type=pl.lit("gene/protein"),
        name="name",
        source=pl.lit("NCBI"),
    )
    with path.open("wb") as file:
        for start in range(0, triple_count, CHUNK_SIZE):
            row_count = min(CHUNK_SIZE, triple_count - start)
            relation_ids = generator.choice(len(RELATIONS), row_count, p=RELATION_PROBABILITIES)
            relations = pl.Series("display_relation", RELATIONS).gather(relation_ids)
            table = pl.DataFrame([relations.str.replace(" ", "_").alias("relation"), relations])
            for prefix in ("x_", "y_"):
                entity_ids = (len(names) * generator.random(row_count) ** 2).astype(int)
                table = table.hstack(entities[entity_ids].select(pl.all().name.prefix(prefix)))
            table.write_csv(file, include_header=start == 0)


def rebuild_index(path: Path) -> int:
    shutil.rmtree(get_cache_directory(), ignore_errors=True)
    return len(open_store(path))


def convert_to_parquet(path: Path, parquet_path: Path) -> int:
    """The baseline has no validation, normalization or index. Sorting lets lookups skip row groups."""
    table = (
        pl.scan_csv(path, infer_schema=False).select(*COLUMNS).rename(COLUMNS).unique().sort("head").collect()
    )
    table.write_parquet(parquet_path)
    return len(table)


def look_up_in_store(path: Path, name: str) -> list[tuple[str, ...]]:
    store, key = open_store(path), normalize_name(name)
    return sorted({triple[:3] for triple in store.find_triples(head=key) + store.find_triples(tail=key)})


def look_up_in_parquet(parquet_path: Path, name: str) -> list[tuple[str, ...]]:
    matches = pl.scan_parquet(parquet_path).filter((pl.col("head") == name) | (pl.col("tail") == name))
    return sorted(matches.collect().rows())


def check_results_equal(actual: Any, expected: Any) -> None:
    require(actual and actual == expected, "The store's triples are empty, or differ from the baseline's.")


def benchmark_triple_store(profile: str | None) -> Iterator[ResultRow]:
    generator = np.random.default_rng(0)
    names = generate_names(generator)
    with TemporaryDirectory() as directory:
        os.environ[CACHE_DIRECTORY_VARIABLE] = directory
        path, parquet_path = Path(directory, "kg.csv"), Path(directory, "kg.parquet")
        for triple_count, entity_count in ((10, 2), (TRIPLE_COUNT, ENTITY_COUNT)):
            write_graph(path, names[:entity_count], triple_count, generator)
            yield from compare_timings(
                "triples",
                f"index {triple_count:,} rows",
                partial(rebuild_index, path),
                {"polars, CSV to Parquet": partial(convert_to_parquet, path, parquet_path)},
                check_results_equal,
            )
            name = names[entity_count // 4]
            yield from compare_timings(
                "triples",
                f"open and look up, {triple_count:,} rows",
                partial(look_up_in_store, path, name),
                {"polars, Parquet scan": partial(look_up_in_parquet, parquet_path, name)},
                check_results_equal,
            )
