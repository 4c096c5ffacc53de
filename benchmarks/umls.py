"""Benchmark reading names, types and definitions from the RRF files of a synthetic release."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl
from scispacy import umls_utils

from kg.terminology.umls import RRF_FIELDS, read_umls

from .harness import ResultRow, compare_timings, require
from .umls_release import ReleaseGenerator


def run_candidate(release_directory: Path) -> dict[str, pl.DataFrame]:
    tables = read_umls(list(release_directory.glob("*.RRF")), vocabularies=None)
    return {name: pl.concat(batches) for name, batches in tables.items() if name != "facts"}


def run_baseline(release_directory: Path) -> dict[str, Any]:
    concepts: dict[str, Any] = {}
    umls_utils.read_umls_concepts(str(release_directory), concepts)
    umls_utils.read_umls_types(str(release_directory), concepts)
    umls_utils.read_umls_definitions(str(release_directory), concepts)
    return concepts


def check_names_equal(tables: dict[str, pl.DataFrame], concepts: dict[str, Any]) -> None:
    expected = {
        (cui, name)
        for cui, concept in concepts.items()
        for name in (concept.get("canonical_name"), *concept["aliases"])
        if name
    }
    actual = set(tables["names"].select("concept", "name").rows())
    require(actual == expected, "The candidate's (concept, name) pairs differ from the baseline's.")


def benchmark_umls_reader(profile: str | None) -> Iterator[ResultRow]:
    for scale in (0.005, 0.05):
        with TemporaryDirectory() as directory_name:
            generator, directory = ReleaseGenerator(scale), Path(directory_name)
            generator.write_release(directory)
            # ScispaCy reads the column names from MRFILES.RRF.
            lines = (f"{name}||{','.join(fields.split())}|\n" for name, fields in RRF_FIELDS.items())
            (directory / "MRFILES.RRF").write_text("".join(lines))
            yield from compare_timings(
                "umls",
                f"{generator.counts['names']:,} names",
                partial(run_candidate, directory),
                {"ScispaCy's umls_utils": partial(run_baseline, directory)},
                check_names_equal,
            )
