"""Query the caption graph and the triples that the pipeline built, and export the caption graph."""

from difflib import get_close_matches
from pathlib import Path
from textwrap import shorten

import networkx as nx
import numpy as np
import polars as pl
from safetensors.numpy import load_file

from ..data.tables.table_io import normalize_text
from ..errors import InputError
from ..escaping import escape_control_characters
from ..paths import ArtifactPaths
from ..privacy import protect_output
from .citations import format_entity_triples, index_triples
from .formatting import format_csv

MAX_NEIGHBORS = 30
MAX_NEAREST_CONCEPTS = 8
MAX_CAPTIONS = 8


class CaptionGraph:
    """A read-only view of the graph, link and TransE artifacts."""

    def __init__(self, artifacts: ArtifactPaths) -> None:
        if not artifacts.get_graph_table("edges").is_file():
            raise InputError(f"{artifacts.graph} contains no graph. Run `dvc repro embed_graph` first.")
        self.artifacts = artifacts
        self.nodes = pl.read_parquet(artifacts.get_graph_table("nodes"))
        relation_names = pl.read_parquet(artifacts.get_graph_table("relations"))["name"]
        edges = pl.read_parquet(artifacts.get_graph_table("edges"))
        self.edges = edges.with_columns(relation=relation_names.gather(edges["relation"]))

    def index_terms(self) -> dict[str, int]:
        """Return the node index of each id, name and linked mention, in lower case."""
        index_by_id = {concept_id: index for index, concept_id in enumerate(self.nodes["id"])}
        links = pl.read_parquet(self.artifacts.links_table, columns=["mention", "concept"])
        index_by_term = {
            mention.lower(): index_by_id[concept_id]
            for mention, concept_id in links.unique(maintain_order=True).rows()
            if concept_id in index_by_id
        }
        for column in ("name", "id"):
            index_by_term |= {text.lower(): index for index, text in enumerate(self.nodes[column])}
        return index_by_term

    def describe_node(self, node_index: int) -> str:
        """Return the node's description, neighbors, nearest concepts by TransE distance and captions."""
        concept, names = self.nodes.row(node_index, named=True), self.nodes["name"]
        edges = self.edges.filter(head=node_index)
        sections = {
            f"Neighbors ({edges.height})": [
                f"{relation} {names[tail]}" for _, relation, tail in edges.head(MAX_NEIGHBORS).rows()
            ],
            "Nearest by TransE": self._list_nearest_concepts(node_index),
            f"Captions ({concept['count']:,})": self._list_captions(node_index),
        }
        lines = [
            f"{concept['name']} ({concept['id']}; {', '.join(concept['types'])})",
            concept["description"],
        ]
        for title, entries in sections.items():
            lines += ["", title, *(f"  {entry_text}" for entry_text in entries or ["none"])]
        return "\n".join(lines)

    def to_networkx(self) -> nx.MultiDiGraph:
        """Return the graph with control characters escaped, because GraphML and SVG cannot represent them."""
        graph, ids = nx.MultiDiGraph(), list(map(escape_control_characters, self.nodes["id"]))
        for node_id, row in zip(ids, self.nodes.iter_rows(named=True), strict=True):
            name, types = map(escape_control_characters, (row["name"], "; ".join(row["types"])))
            graph.add_node(node_id, name=name, types=types, captions=row["count"])
        graph.add_edges_from(
            (ids[head], ids[tail], {"relation": escape_control_characters(relation)})
            for head, relation, tail in self.edges.rows()
        )
        return graph

    def export_graph(self, output_file: Path) -> None:
        """Write GraphML, or for a .tsv file PyKEEN's format: head id, relation and tail id, and no header."""
        if (suffix := output_file.suffix.lower()) not in (".graphml", ".tsv"):
            raise InputError(f"{output_file}: the extension must be .tsv or .graphml.")
        protect_output(output_file)
        graph = self.to_networkx()
        if suffix == ".graphml":
            nx.write_graphml(graph, output_file)
        else:
            rows = [
                {"head": head, "relation": relation, "tail": tail}
                for head, tail, relation in graph.edges(data="relation")
            ]
            output_file.write_text(format_csv(rows, delimiter="\t", include_header=False), encoding="utf-8")

    def _list_nearest_concepts(self, node_index: int) -> list[str]:
        """List the nearest nodes by TransE distance, except isolated nodes, whose vectors are untrained."""
        connected_indices = self.edges["head"].unique().to_numpy()
        if not self.artifacts.transe_embeddings.is_file() or node_index not in connected_indices:
            return []
        embeddings = load_file(self.artifacts.transe_embeddings)["entities"]
        distances = np.linalg.norm(embeddings[connected_indices] - embeddings[node_index], axis=1)
        return [
            f"{distances[index]:.2f} {self.nodes['name'][int(connected_indices[index])]}"
            for index in distances.argsort()[1 : 1 + MAX_NEAREST_CONCEPTS]
        ]

    def _list_captions(self, node_index: int) -> list[str]:
        caption_keys = pl.scan_parquet(self.artifacts.get_graph_table("captions")).filter(
            pl.col("nodes").list.contains(node_index)
        )
        captions = pl.scan_parquet(self.artifacts.list_files(self.artifacts.get_caption_text("*")))
        rows = captions.join(caption_keys, on="key", how="semi").unique("key").sort("key").head(MAX_CAPTIONS)
        return [shorten(caption, 160) for caption in rows.collect()["caption"]]


def describe_term(artifacts: ArtifactPaths, term: str) -> str:
    """Describe the caption graph concept and the triples that match `term`, case-insensitively.

    Raises:
        InputError: If neither artifact exists or contains `term`. The message lists the closest matches.
    """
    query, triples_by_entity = normalize_text(term).lower(), index_triples(artifacts)
    sections, entity, index_by_term = [], query, {}
    if artifacts.get_graph_table("edges").is_file() or not triples_by_entity:
        graph = CaptionGraph(artifacts)
        index_by_term = graph.index_terms()
        if query in index_by_term:
            sections.append(graph.describe_node(index_by_term[query]))
            if query not in triples_by_entity:  # `term` may be the concept's id or a synonym
                entity = graph.nodes["name"][index_by_term[query]].lower()
    if entity in triples_by_entity:
        sections.append(format_entity_triples(entity, triples_by_entity[entity]))
    if not sections:
        suggestions = ", ".join(get_close_matches(query, {*index_by_term, *triples_by_entity}, n=5, cutoff=0))
        raise InputError(f'The graph has no concept "{term}". Closest matches: {suggestions}.')
    return "\n\n".join(sections)
