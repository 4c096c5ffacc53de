"""Build the organ graph of KG-CMI (section III-C and figure 3), from triples or from the caption graph."""

import json
import unicodedata
from collections import defaultdict
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import BaseModel, Field

from .errors import InputError
from .path_types import ExpandedPath

if TYPE_CHECKING:  # `check` imports this module at every run, so polars is imported on first use.
    import polars as pl

ROOT_NODE = "human body"
MAX_NODES = 2000
# A derived graph has at most 500 nodes, including the root.
MAX_DERIVED_ORGANS = 100
MAX_DERIVED_FINDINGS = 399
ORGAN_TYPES = [
    "Anatomical Structure",
    "Body Location or Region",
    "Body Part, Organ, or Organ Component",
    "Body Space or Junction",
    "Body System",
    "Tissue",
]
FINDING_TYPES = [
    "Acquired Abnormality",
    "Anatomical Abnormality",
    "Congenital Abnormality",
    "Disease or Syndrome",
    "Finding",
    "Injury or Poisoning",
    "Neoplastic Process",
    "Pathologic Function",
    "Sign or Symptom",
]
# UMLS has negated relations, such as disease_excludes_primary_anatomic_site.
NEGATED_RELATION_PATTERN = "excludes|_not_"


class OrganGraphConfig(BaseModel, extra="forbid", frozen=True):
    path: ExpandedPath | None = None
    """SLAKE's KG directory, or a file of triples. None derives the organ graph from the caption graph."""
    relations: list[str] = Field(default=["location", "belong to"], min_length=1)
    """The relations in those files whose head is located in, or belongs to, the tail."""


def build_organ_graph(
    config: OrganGraphConfig,
    triples: pl.DataFrame | None,
    graph_directory: Path,
    output_directory: Path,
) -> dict:
    """Write `graph.json`, in which each organ forms a clique with its members and the root node.

    Args:
        config: The source of the (member, organ) pairs.
        triples: The result of `read_triples` for `config.path`, or None to derive the pairs.
        graph_directory: The caption graph, which is read only if `triples` is None.
        output_directory: An existing directory.

    Returns:
        The counts `nodes` and `edges`, and `source`, which describes the input without its path.

    Raises:
        InputError: If the source has no pairs, or the graph exceeds `MAX_NODES`.
    """
    pairs = derive_organ_pairs(graph_directory) if triples is None else _select_pairs(config, triples)
    members_by_organ = defaultdict(set)
    for member, organ in pairs:
        members_by_organ[organ.lower()].add(member.lower())
    names = [ROOT_NODE, *sorted(set(members_by_organ).union(*members_by_organ.values()) - {ROOT_NODE})]
    if len(names) > MAX_NODES:
        raise InputError(
            f"{config.path} gives an organ graph of {len(names)} nodes. KG-CMI encodes every node for every "
            f"question, so the limit is {MAX_NODES}. Remove rows, or list fewer organ_graph.relations."
        )

    index_by_name = {name: index for index, name in enumerate(names)}
    edges: set[tuple[int, int]] = set()
    for organ, members in members_by_organ.items():
        edges.update(combinations(sorted(index_by_name[name] for name in {ROOT_NODE, organ, *members}), 2))
    source = _describe_source(config)
    graph = {"nodes": names, "edges": sorted(edges), "source": source}
    (output_directory / "graph.json").write_text(json.dumps(graph) + "\n")
    return {"nodes": len(names), "edges": len(edges), "source": source}


def _select_pairs(config: OrganGraphConfig, triples: pl.DataFrame) -> list[tuple[str, str]]:
    """Return the NFKC-normalized (head, tail) of each triple whose relation is in `config.relations`."""
    selected_relations = set(map(_normalize_relation, config.relations))
    relations = (
        triples["relation"].value_counts().sort("count", "relation", descending=[True, False])["relation"]
    )
    spellings = [name for name in relations if _normalize_relation(name) in selected_relations]
    rows = triples.filter(triples["relation"].is_in(spellings))
    pairs = list(zip(*(rows[column].str.normalize("NFKC") for column in ("head", "tail")), strict=True))
    if not pairs:
        file_relations = ", ".join(map(repr, relations.head(10)))
        raise InputError(
            f"{config.path}: no row has a relation among {config.relations}. The file's relations are "
            f"{file_relations}. Set organ_graph.relations to those whose head is located in its tail, as a "
            "finding is in an organ."
        )
    return pairs


def _normalize_relation(relation: str) -> str:
    return unicodedata.normalize("NFKC", relation).lower().replace("_", " ").rstrip(".")


def _describe_source(config: OrganGraphConfig) -> str:
    if config.path is None:
        return "derived from the caption graph"
    if config.path.is_file():
        return "a file of triples"
    return "SLAKE's KG directory" if any(config.path.glob("en_*.csv")) else "a directory of triples"


def derive_organ_pairs(graph_directory: Path) -> list[tuple[str, str]]:
    """Assign the caption graph's most frequent findings to its most frequent organs.

    A finding is assigned to the organ with the most edges from it. Ties, including no edges, are broken
    by the Jaccard index of the two concepts' caption sets.

    Returns:
        (finding name, organ name) pairs.
    """
    import polars as pl

    from .files import read_table

    nodes, relations, edges, captions = (
        read_table(graph_directory, name) for name in ("nodes", "relations", "edges", "captions")
    )
    nodes = nodes.with_columns(node=pl.int_range(pl.len()))
    nodes = nodes.sort("count", descending=True, maintain_order=True)
    is_organ = _create_type_filter(ORGAN_TYPES)
    organs = nodes.filter(is_organ).head(MAX_DERIVED_ORGANS)
    findings = nodes.filter(_create_type_filter(FINDING_TYPES), ~is_organ).head(MAX_DERIVED_FINDINGS)

    negated_relations = relations["name"].str.contains(NEGATED_RELATION_PATTERN).arg_true().to_list()
    edge_counts = (
        edges.filter(~pl.col("relation").is_in(negated_relations))
        .group_by(node="head", node_organ="tail")
        .len("edge_count")
    )
    mentions = captions.explode("nodes").select("key", node="nodes")
    cooccurrences = (
        mentions.join(findings, on="node", how="semi")
        .join(mentions.join(organs, on="node", how="semi"), on="key", suffix="_organ")
        .group_by("node", "node_organ")
        .len("intersection")
    )
    union_size = pl.col("count") + pl.col("count_organ") - pl.col("intersection")
    jaccard_index = pl.col("intersection") / union_size
    pairs = (
        edge_counts.join(cooccurrences, on=["node", "node_organ"], how="full", coalesce=True)
        .join(findings, on="node")
        .join(organs, left_on="node_organ", right_on="node", suffix="_organ")
        .sort("edge_count", jaccard_index, "node_organ", descending=[True, True, False], nulls_last=True)
        .unique("node", keep="first")
        .sort("node")
    )
    if pairs.is_empty():
        raise InputError(
            f"The caption graph has {len(organs)} organs and {len(findings)} findings, and no edge or "
            "caption connects a finding to an organ. Use a terminology with both anatomy and diseases, lower "
            "kg.min_count, or set organ_graph.path to SLAKE's KG directory or to a file of triples."
        )
    return pairs.select("name", "name_organ").rows()


def _create_type_filter(types: list[str]) -> pl.Expr:
    import polars as pl

    return pl.col("types").list.eval(pl.element().is_in(types)).list.any()
