"""Format the triples cited in predictions, and look up triples by entity name."""

import json
from collections.abc import Iterable, Mapping, Sequence

import polars as pl

from ..escaping import escape_control_characters
from ..paths import ArtifactPaths
from .runs import Run

MAX_LISTED_TRIPLES = 50


def format_fact(fact: Mapping[str, str]) -> str:
    return "{head} | {relation} | {tail} [{source}]".format_map(fact)


def format_facts(facts: Iterable[Mapping[str, str]], separator: str = "\n") -> str:
    return separator.join(map(format_fact, facts))


def format_cited_example(runs: Sequence[Run]) -> str:
    """Format one prediction of `runs` that has a citation, or return "" if there is none.

    Correct predictions take priority, especially those whose `network_alone` prediction is incorrect.
    """
    rows = [
        row | {"run": run.name}
        for run in runs
        for row in map(json.loads, (run.directory / "predictions.jsonl").read_bytes().splitlines())
        if row.get("facts")
    ]
    if not rows:
        return ""
    row = max(rows, key=lambda row: (row["correct"], not row["network_correct"], row["confidence"] or 0))
    lines = [
        f"An answer from the graph, by {row['run']}, about {row['image']}:",
        f"  Question: {row['question']}",
        f"  Answer: {row['prediction']} ({'correct' if row['correct'] else 'incorrect'})",
        *(f"  Fact: {format_fact(fact)}" for fact in row["facts"]),
    ]
    return escape_control_characters("\n".join([*lines, ""]))


def index_triples(artifacts: ArtifactPaths) -> dict[str, list[dict[str, str]]]:
    """Return the triples of all datasets by lower-case head and tail. Without any, the result is empty."""
    triples_by_entity: dict[str, list[dict[str, str]]] = {}
    if files := artifacts.list_files(artifacts.get_triples("*")):
        for triple in pl.read_parquet(files).unique(maintain_order=True).iter_rows(named=True):
            for entity in {triple["head"].lower(), triple["tail"].lower()}:
                triples_by_entity.setdefault(entity, []).append(triple)
    return triples_by_entity


def format_entity_triples(entity: str, triples: Sequence[Mapping[str, str]]) -> str:
    """List up to `MAX_LISTED_TRIPLES`, starting with those whose head is the lower-case `entity`."""
    sorted_triples = sorted(triples, key=lambda triple: triple["head"].lower() != entity)
    lines = [f"  {format_fact(triple)}" for triple in sorted_triples[:MAX_LISTED_TRIPLES]]
    return "\n".join([f"Triples ({len(triples):,})", *lines])
