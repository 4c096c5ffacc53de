"""The triples that are retrieved for a question, as a column of its row and as part of a prompt."""

from collections.abc import Sequence
from pathlib import Path
from textwrap import shorten
from typing import NamedTuple

import polars as pl

MAX_FIELD_CHARACTERS = 200


class Fact(NamedTuple):
    head: str
    relation: str
    tail: str


FACTS_TYPE = pl.List(pl.Struct(dict.fromkeys((*Fact._fields, "source"), pl.String)))


def read_facts(rows: pl.DataFrame) -> list[list[Fact]]:
    """Return each row's `facts`, or an empty list if there is no such column."""
    cells = rows["facts"].to_list() if "facts" in rows else []
    return [[Fact(*map(record.get, Fact._fields)) for record in cell] for cell in cells]


def prepend_facts(facts: Sequence[Fact], question: str) -> str:
    """Return a line for each of `facts`, followed by `question`."""
    lines = (
        " | ".join(shorten(text, MAX_FIELD_CHARACTERS, placeholder="…") for text in fact) for fact in facts
    )
    return "".join(f"Fact: {line}\n" for line in lines) + question


def join_facts(rows: pl.DataFrame, facts_file: Path) -> pl.DataFrame:
    """Add the column `facts` from the output of `retrieve_facts` to a split's `rows`."""
    keys = ["id", "fold"] if "fold" in rows else ["id"]
    return rows.join(pl.read_parquet(facts_file), on=keys, how="left", maintain_order="left")
