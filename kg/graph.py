"""Load a project's caption graph or a whole terminology, and convert it for PyG and PyKEEN."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from safetensors.numpy import load_file

from .artifacts import PathLike, find_artifacts, find_terminology, resolve_path
from .errors import InputError
from .facts import drop_inverse_triples
from .files import read_table
from .paths import GraphPaths
from .selection.build import describe_concepts, encode_triples, select_triples
from .selection.config import SelectionConfig
from .terminology.reader import read_terminology

if TYPE_CHECKING:  # both import torch, which is slow, so each is imported on first use
    from pykeen.triples import TriplesFactory
    from torch_geometric.data import Data


@dataclass(frozen=True, eq=False, repr=False)
class KnowledgeGraph:
    """A graph of concepts. A node's index is its row in `nodes`, also in PyG and in PyKEEN.

    Attributes:
        nodes: `id`, `name`, `description`, `types` and, in a caption graph, the caption `count`.
        relations: The name of each relation index.
        edges: `head`, `relation` and `tail`, as indices. Each edge has an inverse edge.
        embeddings: One row for each node, under those of `transe`, `descriptions` and `types` that exist.
    """

    nodes: pl.DataFrame
    relations: list[str]
    edges: pl.DataFrame
    embeddings: dict[str, np.ndarray] = field(default_factory=dict)

    def __repr__(self) -> str:
        return (
            f"KnowledgeGraph(nodes={len(self.nodes)}, edges={len(self.edges)}, "
            f"relations={len(self.relations)}, embeddings={list(self.embeddings)})"
        )

    @property
    def triples(self) -> pl.DataFrame:
        """`edges` with concept ids and relation names in place of indices."""
        return pl.DataFrame(
            {
                "head": self.nodes["id"].gather(self.edges["head"]),
                "relation": pl.Series(self.relations, dtype=pl.String).gather(self.edges["relation"]),
                "tail": self.nodes["id"].gather(self.edges["tail"]),
            }
        )

    def to_pyg(self, features: str | Sequence[str] | None = None) -> "Data":  # noqa: UP037 (see `pipeline.load`)
        """Return `edge_index` and `edge_type` for all edges, and node features `x` if there are any.

        Args:
            features: The keys of `embeddings` to concatenate into `x`, by default all. `transe` was trained
                on every edge, so omit it to evaluate link prediction.

        Raises:
            InputError: If one of `features` is missing, or was computed for another graph.
        """
        import torch
        from torch_geometric.data import Data

        names = self.embeddings if features is None else [features] if isinstance(features, str) else features
        matrices = [self._get_embedding(name) for name in names]
        head, relation, tail = (torch.tensor(column.to_numpy()) for column in self.edges)
        return Data(
            x=torch.from_numpy(np.hstack(matrices)) if matrices else None,
            edge_index=torch.stack([head, tail]),
            edge_type=relation,
            num_nodes=len(self.nodes),
        )

    def to_pykeen(self, include_inverses: bool = False) -> "TriplesFactory":  # noqa: UP037
        """Return the triples, labeled with concept ids and relation names. Isolated nodes are included.

        Args:
            include_inverses: Keep both directions of each fact, and the indices of `relations`. A random
                split then puts the inverse of most test triples in training, which inflates the scores.

        Raises:
            InputError: If the graph has no edges.
        """
        if self.edges.is_empty():
            raise InputError("The terminology has no relations between concepts. PyKEEN requires a triple.")
        import torch
        from pykeen.triples import TriplesFactory

        relations, edges = encode_triples(
            self.triples if include_inverses else drop_inverse_triples(self.triples), self.nodes["id"]
        )
        return TriplesFactory(
            torch.tensor(edges.to_numpy(order="c")),
            entity_to_id={concept: index for index, concept in enumerate(self.nodes["id"])},
            relation_to_id={name: index for index, name in enumerate(relations["name"])},
        )

    def _get_embedding(self, name: str) -> np.ndarray:
        if name not in self.embeddings:
            raise InputError(
                f"features: this graph has no {name!r}, only {list(self.embeddings)}. In a project, "
                "`dvc repro embed_graph embed_concepts` computes transe, descriptions and types."
            )
        if len(matrix := self.embeddings[name]) != len(self.nodes):
            raise InputError(
                f"The {name!r} embeddings have {len(matrix)} rows, but the graph has {len(self.nodes)} "
                "nodes. Run `dvc repro embed_graph embed_concepts`, or pass features=[]."
            )
        return matrix


def load_graph(directory: PathLike) -> KnowledgeGraph:
    """Load a project's caption graph with its embeddings, or every concept and fact of a terminology.

    Args:
        directory: For the caption graph, a project, its `artifacts` or `artifacts/graph`. For a terminology,
            an .obo file, a directory of them, a UMLS release or `artifacts/terminology`.

    Raises:
        InputError: If `directory` is none of these, or the project has no graph.
    """
    path = resolve_path(directory)
    if artifacts := find_artifacts(path):
        return _read_caption_graph(artifacts)
    source = find_terminology(path)
    if isinstance(source, Path):
        return _read_terminology_graph(source)
    with TemporaryDirectory() as tables_directory:
        read_terminology(source, Path(tables_directory))
        return _read_terminology_graph(Path(tables_directory))


def _read_caption_graph(artifacts: GraphPaths) -> KnowledgeGraph:
    if not artifacts.get_graph_table("edges").is_file():
        raise InputError(
            f"{artifacts.graph} contains no graph. Run `dvc repro build_graph`, in a project with a "
            "terminology and captions."
        )
    nodes, relations, edges = (read_table(artifacts.graph, name) for name in ("nodes", "relations", "edges"))
    embeddings = {}
    if artifacts.transe_embeddings.is_file():
        embeddings["transe"] = load_file(artifacts.transe_embeddings)["entities"]
    if artifacts.concept_embeddings.is_file():
        embeddings |= sorted(load_file(artifacts.concept_embeddings).items())
    return KnowledgeGraph(nodes, relations["name"].to_list(), edges, embeddings)


def _read_terminology_graph(terminology_directory: Path) -> KnowledgeGraph:
    nodes = describe_concepts(terminology_directory, pl.lit(True), "all").sort("id")
    triples = select_triples(SelectionConfig(relations="all"), terminology_directory, nodes["id"])
    relations, edges = encode_triples(triples, nodes["id"])
    return KnowledgeGraph(nodes, relations["name"].to_list(), edges)
