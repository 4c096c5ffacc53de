import json

import polars as pl
import pytest

from kg.errors import InputError
from kg.organ_graph import (
    MAX_NODES,
    ROOT_NODE,
    OrganGraphConfig,
    build_organ_graph,
    derive_organ_pairs,
)
from kg.triples.readers import read_triples

ORGAN, FINDING = ["Anatomical Structure"], ["Finding"]


def create_table(triples):
    return pl.DataFrame(triples, ["head", "relation", "tail"], orient="row") if triples else None


def create_organ_graph(factory, graph_directory=None, triples=None):
    output_directory = factory.create_directory()
    config = OrganGraphConfig(path=triples and output_directory)
    build_organ_graph(config, create_table(triples), graph_directory, output_directory)
    return json.loads((output_directory / "graph.json").read_text())


def test_organ_forms_clique_with_members_and_root(factory):
    triples = [
        ("Edema", "location", "Lung"),
        ("Edema", "cause", "infection"),
        ("Nodule", "Belong_to", "ｌｕｎｇ"),
        ("Cyst", "location", "Liver"),
        ("Lung", "location", "Lung"),
    ]
    graph = create_organ_graph(factory, triples=triples)
    assert graph["nodes"] == [ROOT_NODE, "cyst", "edema", "liver", "lung", "nodule"]
    root_edges = [[0, node] for node in range(1, 6)]
    assert graph["edges"] == [*root_edges, [1, 3], [2, 4], [2, 5], [4, 5]]


def test_triples_without_selected_relation_raise(factory):
    with pytest.raises(InputError, match="relations are 'found in'"):
        create_organ_graph(factory, triples=[("Cyst", "found in", "Liver")])


def test_graph_above_max_nodes_raises(factory):
    with pytest.raises(InputError, match="the limit is"):
        create_organ_graph(factory, triples=[(f"f{n}", "location", f"o{n}") for n in range(MAX_NODES)])


def test_organ_graph_is_built_from_file_of_over_100_000_rows(tmp_path):
    unselected_rows = "".join(f"drug {index},treats,disease {index}\n" for index in range(100_000))
    (file := tmp_path / "triples.csv").write_text(f"head,relation,tail\n{unselected_rows}cyst,location,liver")
    build_organ_graph(OrganGraphConfig(path=file), read_triples(file), tmp_path, tmp_path)
    assert json.loads((tmp_path / "graph.json").read_text())["nodes"] == [ROOT_NODE, "cyst", "liver"]


def write_caption_graph(factory, types=(ORGAN, ORGAN, FINDING, FINDING)):
    return factory.write_tables(
        nodes={"name": ["Lung", "Liver", "Cyst", "Pneumonia"], "types": list(types), "count": [6, 2, 4, 1]},
        relations={"name": ["disease_excludes_primary_anatomic_site", "has_finding_site"]},
        edges={"head": [2, 3], "relation": [0, 1], "tail": [0, 0]},
        captions={"key": list("abcdefgh"), "nodes": [[2, 1], [2, 1, 3], [2, 0], [2, 0], [0], [0], [0], [0]]},
    )


def test_derived_pairs_prefer_edges_over_cooccurrence(factory):
    assert derive_organ_pairs(write_caption_graph(factory)) == [("Cyst", "Liver"), ("Pneumonia", "Lung")]


def test_derived_graph_keeps_most_frequent_findings(factory, monkeypatch):
    monkeypatch.setattr("kg.organ_graph.MAX_DERIVED_FINDINGS", 1)
    assert create_organ_graph(factory, write_caption_graph(factory))["nodes"] == [ROOT_NODE, "cyst", "liver"]


def test_caption_graph_without_organs_raises(factory):
    with pytest.raises(InputError, match=r"0 organs and 4 findings.*SLAKE's KG directory"):
        create_organ_graph(factory, write_caption_graph(factory, [FINDING] * 4))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (".", "SLAKE's KG directory"),
        ("en_a.csv", "a file of triples"),
        (None, "derived from the caption graph"),
    ],
)
def test_statistics_and_graph_name_source(factory, tmp_path, name, expected):
    (tmp_path / "en_a.csv").touch()
    config = OrganGraphConfig(path=name and tmp_path / name)
    triples = name and [("Cyst", "location", "Liver")]
    statistics = build_organ_graph(config, create_table(triples), write_caption_graph(factory), tmp_path)
    assert statistics["source"] == json.loads((tmp_path / "graph.json").read_text())["source"] == expected
