"""Define `Triple`, without importing any third-party library."""

from typing import NamedTuple


class Triple(NamedTuple):
    """A knowledge graph triple. `source` is its provenance, which is used in citations."""

    head: str
    relation: str
    tail: str
    source: str
