"""Build the flat arrays behind `TripleStore`, which can be saved and memory-mapped.

| Array | Contents |
|---|---|
| `head`, `relation`, `tail`, `source` | For each row, an index into `names`, `relations` or `sources` |
| `names`, `keys`, `relations`, `sources` | A `StringArray` each. `keys` is sorted, and `names` is by key |
| `name_keys` | For each name, an index into `keys` |
| `head_rows`, `tail_rows`, `relation_rows` | The rows, grouped by key or relation and in file order |
| `*_offsets` | The start of each group or string in the array `*`, and that array's length |
"""

import os
from pathlib import Path

import numpy as np
import polars as pl

from .names import normalize_names

Index = dict[str, np.ndarray]
STRING_ARRAYS = ("names", "keys", "relations", "sources")
GROUPED_ARRAYS = ("head_rows", "tail_rows", "relation_rows", *STRING_ARRAYS)
ARRAY_NAMES = (
    *("head", "relation", "tail", "source", "name_keys", *GROUPED_ARRAYS),
    *(f"{name}_offsets" for name in GROUPED_ARRAYS),
)


class StringArray:
    """A sequence of strings, stored as concatenated UTF-8 and decoded on access."""

    def __init__(self, index: Index, name: str) -> None:
        self._content, self._offsets = index[name].data, index[f"{name}_offsets"].data

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, position: int) -> str:
        return str(self._content[self._offsets[position] : self._offsets[position + 1]], "utf-8")

    def to_series(self) -> pl.Series:
        import pyarrow

        buffers = map(pyarrow.py_buffer, (self._offsets, self._content))
        return pl.Series(pyarrow.LargeStringArray.from_buffers(len(self), *buffers))


def build_index(table: pl.DataFrame) -> Index:
    """Index a table that has the string columns head, relation, tail and source."""
    names, name_ids = _encode_strings(pl.concat([table["head"], table["tail"]]))
    entities = (
        pl.DataFrame({"key": normalize_names(names), "name": names}).with_row_index().sort("key", "name")
    )
    head_ids, tail_ids = np.split(entities["index"].arg_sort().to_numpy()[name_ids], 2)
    index = {"head": head_ids, "tail": tail_ids, "name_keys": entities["key"].rle_id().to_numpy()}
    strings = {"names": entities["name"], "keys": entities["key"].unique(maintain_order=True)}
    strings["relations"], index["relation"] = _encode_strings(table["relation"])
    strings["sources"], index["source"] = _encode_strings(table["source"])
    for name, values in strings.items():
        index[name] = np.frombuffer(values.str.join().cast(pl.Binary).item(), np.uint8)
        index[f"{name}_offsets"] = _compute_offsets(values.str.len_bytes().to_numpy())
    for column, groups, group_count in (
        ("head", index["name_keys"][index["head"]], len(strings["keys"])),
        ("tail", index["name_keys"][index["tail"]], len(strings["keys"])),
        ("relation", index["relation"], len(strings["relations"])),
    ):
        # Sorting (group, row) packed in one integer is several times faster than a stable argsort.
        packed = groups.astype(np.uint64) << 32 | np.arange(len(groups), dtype=np.uint64)
        index[f"{column}_rows"] = np.sort(packed).astype(np.uint32)
        index[f"{column}_rows_offsets"] = _compute_offsets(np.bincount(groups, minlength=group_count))
    return index


def save_index(index: Index, directory: Path) -> None:
    for name in ARRAY_NAMES:
        with (directory / f"{name}.npy").open("wb") as file:
            np.save(file, index[name])
            file.flush()
            os.fsync(file.fileno())


def load_index(directory: Path) -> Index:
    """Memory-map a saved index. Raises OSError, EOFError or ValueError if a file is missing or truncated."""
    return {name: np.asarray(np.load(directory / f"{name}.npy", mmap_mode="r")) for name in ARRAY_NAMES}


def _encode_strings(strings: pl.Series) -> tuple[pl.Series, np.ndarray]:
    """Return the distinct `strings` in order of first occurrence, and the index of each string among them."""
    codes = strings.cast(pl.Categorical(pl.Categories.random())).to_physical().to_numpy()
    first_rows = np.full(int(codes.max(initial=0)) + 1, len(codes))
    np.minimum.at(first_rows, codes, np.arange(len(codes)))
    # Threads assign the codes in no fixed order, so they are renumbered.
    distinct_rows = np.sort(first_rows[first_rows < len(codes)])
    ids = np.searchsorted(distinct_rows, first_rows).astype(np.min_scalar_type(len(distinct_rows)))
    return strings.gather(distinct_rows), ids[codes]


def _compute_offsets(lengths: np.ndarray) -> np.ndarray:
    return np.cumulative_sum(lengths, dtype=np.int64, include_initial=True)
