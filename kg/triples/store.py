"""Look up triples by the keys of their entities, in an index that is built once and memory-mapped."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import islice, takewhile
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from .cache import open_index
from .index import Index, StringArray, build_index
from .readers import TripleColumns
from .triple import Triple

# One value, any of several values, or None for no constraint.
Selector = str | Iterable[str] | None
# As a mapping, {"head": NAME, "tail": NAME}, or as a string, "head=NAME,tail=NAME".
ColumnsArgument = TripleColumns | Mapping[str, str | int] | str | None
SCHEMA = dict.fromkeys(Triple._fields, pl.String)


class TripleStore:
    """An immutable, thread-safe set of triples.

    Entities are selected by key (see `normalize_name`), and relations by their spelling in `relations`.
    """

    def __init__(self, index: Index) -> None:
        self._index = index
        self._keys, self._names = StringArray(index, "keys"), StringArray(index, "names")
        self._relations, self._sources = StringArray(index, "relations"), StringArray(index, "sources")

    @classmethod
    def from_table(cls, table: pl.DataFrame) -> Self:
        """Index the distinct rows of the columns head, relation, tail and source, in memory."""
        return cls(build_index(table.select(*SCHEMA).cast(pl.String).unique(maintain_order=True)))

    @classmethod
    def from_triples(cls, triples: Iterable[Triple]) -> Self:
        """Index the distinct `triples` in memory."""
        return cls.from_table(pl.DataFrame(list(map(tuple, triples)), SCHEMA, orient="row"))

    def __len__(self) -> int:
        return len(self._index["head"])

    @cached_property
    def relations(self) -> dict[str, int]:
        """The triple count of each relation, in order of first occurrence."""
        counts = np.diff(self._index["relation_rows_offsets"]).tolist()
        return {self._relations[relation_id]: count for relation_id, count in enumerate(counts)}

    def has_key(self, key: str) -> bool:
        """Return whether a head or a tail has `key`."""
        return bool(self._find_key_ids(key))

    def find_names(self, key: str) -> list[str]:
        """Return the sorted spellings of the heads and tails that have `key`."""
        name_keys = self._index["name_keys"].data
        return [
            self._names[name_id]
            for key_id in self._find_key_ids(key)
            for name_id in range(bisect_left(name_keys, key_id), bisect_left(name_keys, key_id + 1))
        ]

    def find_keys(self, prefix: str, limit: int | None = None) -> list[str]:
        """Return the first `limit` keys that start with the string `prefix`, sorted.

        The prefix `key + " "` selects the keys that extend `key` by whole tokens, such as a qualifier.
        """
        keys = (self._keys[key_id] for key_id in range(bisect_left(self._keys, prefix), len(self._keys)))
        return list(islice(takewhile(lambda key: key.startswith(prefix), keys), limit))

    def find_triples(
        self,
        head: Selector = None,
        relation: Selector = None,
        tail: Selector = None,
        limit: int | None = None,
    ) -> list[Triple]:
        """Return the first `limit` matching triples, in file order."""
        rows = self._find_rows(head, relation, tail)[:limit]
        columns = (self._index[column][rows].tolist() for column in Triple._fields)
        return [
            Triple(self._names[ids[0]], self._relations[ids[1]], self._names[ids[2]], self._sources[ids[3]])
            for ids in zip(*columns, strict=True)
        ]

    def count_triples(self, head: Selector = None, relation: Selector = None, tail: Selector = None) -> int:
        return len(self._find_rows(head, relation, tail))

    def find_head_keys(self, relation: Selector = None, tail: Selector = None) -> list[str]:
        """Return the distinct keys of the matching triples' heads, in file order."""
        return self._list_keys("head", self._find_rows(None, relation, tail))

    def find_tail_keys(self, head: Selector = None, relation: Selector = None) -> list[str]:
        """Return the distinct keys of the matching triples' tails, in file order."""
        return self._list_keys("tail", self._find_rows(head, relation, None))

    def count_relations(self, key: str | Iterable[str]) -> dict[tuple[str, bool], int]:
        """Count the triples of an entity by (relation, whether the entity is the head)."""
        key_ids, counts = self._find_key_ids(key), {}
        for column in ("head", "tail"):
            relation_ids = self._index["relation"][self._gather_rows(column, key_ids)]
            for relation_id, count in zip(*np.unique(relation_ids, return_counts=True), strict=True):
                counts[self._relations[int(relation_id)], column == "head"] = int(count)
        return counts

    def to_table(self) -> pl.DataFrame:
        """Return all triples in file order, as the string columns head, relation, tail and source."""
        names = self._names.to_series()
        vocabularies = (names, self._relations.to_series(), names, self._sources.to_series())
        return pl.DataFrame(
            vocabulary.gather(self._index[column]).alias(column)
            for column, vocabulary in zip(Triple._fields, vocabularies, strict=True)
        )

    @cached_property
    def _relation_ids(self) -> dict[str, int]:
        return {relation: relation_id for relation_id, relation in enumerate(self.relations)}

    def _find_key_ids(self, keys: str | Iterable[str]) -> list[int]:
        positions = ((key, bisect_left(self._keys, key)) for key in _convert_to_set(keys))
        return [key_id for key, key_id in positions if key_id < len(self._keys) and self._keys[key_id] == key]

    def _find_rows(self, head: Selector, relation: Selector, tail: Selector) -> np.ndarray:
        """Read the rows of the most selective constraint, and filter them by the other constraints."""
        constraints = {
            column: self._find_key_ids(keys)
            for column, keys in (("head", head), ("tail", tail))
            if keys is not None
        }
        if relation is not None:
            relations = self._relation_ids.keys() & _convert_to_set(relation)
            constraints["relation"] = [self._relation_ids[name] for name in relations]
        if not constraints:
            return np.arange(len(self))
        first_column = min(constraints, key=lambda column: self._count_rows(column, constraints[column]))
        rows = self._gather_rows(first_column, constraints.pop(first_column))
        for column, group_ids in constraints.items():
            rows = rows[np.isin(self._get_group_ids(column, rows), group_ids)]
        return rows

    def _count_rows(self, column: str, group_ids: list[int]) -> int:
        offsets = self._index[f"{column}_rows_offsets"].data
        return sum(offsets[group_id + 1] - offsets[group_id] for group_id in group_ids)

    def _gather_rows(self, column: str, group_ids: list[int]) -> np.ndarray:
        rows, offsets = self._index[f"{column}_rows"], self._index[f"{column}_rows_offsets"]
        groups = [rows[offsets[group_id] : offsets[group_id + 1]] for group_id in group_ids]
        return groups[0] if len(groups) == 1 else np.sort(np.concatenate([rows[:0], *groups]))

    def _get_group_ids(self, column: str, rows: np.ndarray) -> np.ndarray:
        ids = self._index[column][rows]
        return ids if column == "relation" else self._index["name_keys"][ids]

    def _list_keys(self, column: str, rows: np.ndarray) -> list[str]:
        return [self._keys[key_id] for key_id in dict.fromkeys(self._get_group_ids(column, rows).tolist())]


def open_store(path: Path | str, columns: ColumnsArgument = None) -> TripleStore:
    """Open a file or directory of triples. Large input is indexed once, in `get_cache_directory()`.

    Raises:
        InputError: If `columns` is invalid, and as `read_triples` does.
    """
    if isinstance(columns, Mapping):
        columns = ",".join(f"{field}={column}" for field, column in columns.items())
    if isinstance(columns, str):
        columns = TripleColumns.parse_option(columns) if columns else None
    return TripleStore(open_index(Path(path).expanduser(), columns or TripleColumns()))


def _convert_to_set(values: str | Iterable[str]) -> set[str]:
    return {values} if isinstance(values, str) else set(values)
