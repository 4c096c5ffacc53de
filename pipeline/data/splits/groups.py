"""Group the rows that must share a partition, and shuffle the groups deterministically.

Group keys derive from content, never from a row's index or id (which may be a line number), so a split is
independent of row order.
"""

from collections.abc import Iterable
from hashlib import sha256

import polars as pl
from scipy.cluster.hierarchy import DisjointSet

from ..answers import normalize_answer
from ..images.deduplication import cluster_duplicates


def group_by_image(rows: pl.DataFrame, images: pl.DataFrame) -> pl.Series:
    """Return each row's group key. A group contains an image, its duplicates and its patient's images."""
    images = images.join(rows, on="image", how="semi").drop_nulls("signature")
    clusters = cluster_duplicates(images["signature"].to_list())
    edges = [
        *zip(images["image"], images["image"].gather(clusters), strict=True),
        *_link_by_label(rows["image"], rows["patient"]),
    ]
    return _label_components(rows["image"], edges)


def group_by_question(rows: pl.DataFrame) -> pl.Series:
    """Return each row's group key. A group contains an (image, question) pair and its paraphrases."""
    keys = rows["image"] + "\n" + rows["question"].map_elements(normalize_answer, pl.String)
    return _label_components(keys, _link_by_label(keys, rows["rewording"]))


def compute_shuffled_ranks(group_keys: pl.Series, seed: int, salt: str) -> pl.Series:
    """Return the zero-based rank of each row's group, ordered by a hash of `salt`, `seed` and its key.

    Unlike a random generator, the hash is stable across library versions. Changing a `salt` changes splits.
    """
    digests = [sha256(f"{salt}\n{seed}\n{key}".encode()).hexdigest() for key in group_keys]
    return pl.Series(digests, dtype=pl.String).rank("dense") - 1


def _link_by_label(nodes: pl.Series, labels: pl.Series) -> list[tuple[str, str]]:
    """Return an edge from each labeled node to the first node with the same label."""
    first_nodes: dict[str, str] = {}
    return [
        (first_nodes.setdefault(label, node), node)
        for node, label in zip(nodes, labels, strict=True)
        if label
    ]


def _label_components(nodes: pl.Series, edges: Iterable[tuple[str, str]]) -> pl.Series:
    """Return the smallest node of each node's connected component."""
    components = DisjointSet(nodes)
    for source, target in edges:
        components.merge(source, target)
    labels = {node: component[0] for component in map(sorted, components.subsets()) for node in component}
    return pl.Series([labels[node] for node in nodes], dtype=pl.String)
