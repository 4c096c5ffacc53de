import subprocess

import networkx as nx
import polars as pl
import pytest

from pipeline.errors import InputError
from pipeline.paths import ArtifactPaths
from pipeline.reporting.graph import CaptionGraph, describe_term


@pytest.fixture
def graph(tmp_path):
    artifacts = ArtifactPaths(tmp_path / "artifacts")
    artifacts.graph.mkdir(parents=True)
    tables = {
        "nodes": {"id": ["C1", "C2"], "name": ["lung\x01\x1b", "lobe"], "types": [["Organ"]] * 2, "count": 1},
        "relations": {"name": ["part_of", 'has "part"']},
        "edges": {"head": [0, 1], "relation": [1, 0], "tail": [1, 0]},
    }
    for name, columns in tables.items():
        pl.DataFrame(columns).write_parquet(artifacts.get_graph_table(name))
    return CaptionGraph(artifacts)


def test_tsv_export_loads_in_pykeen(graph, tmp_path):
    from pykeen.triples import TriplesFactory

    graph.export_graph(tmp_path / "graph.tsv")
    triples = TriplesFactory.from_path(tmp_path / "graph.tsv").triples.tolist()
    assert sorted(triples) == [["C1", 'has "part"', "C2"], ["C2", "part_of", "C1"]]


def test_graphml_export_escapes_control_characters_and_is_ignored_by_git(graph, tmp_path):
    subprocess.run(["git", "init", "--quiet", tmp_path / "repository"], check=True)
    graph.export_graph(file := tmp_path / "repository/graph.graphml")
    assert nx.read_graphml(file).nodes["C1"]["name"] == r"lung\x01\x1b"
    assert not subprocess.check_output(["git", "status", "--porcelain"], cwd=file.parent)


def test_term_lists_triples_without_caption_graph(tmp_path):
    artifacts = ArtifactPaths(tmp_path)
    columns = {"head": ["Cyst", "Liver"], "relation": ["site", "function"], "tail": ["liver", "storage"]}
    for dataset in ("first", "second"):
        pl.DataFrame(columns | {"source": "a.csv"}).write_parquet(artifacts.get_triples(dataset), mkdir=True)
    assert describe_term(artifacts, " LIVER").splitlines() == [
        "Triples (2)",
        "  Liver | function | storage [a.csv]",
        "  Cyst | site | liver [a.csv]",
    ]
    with pytest.raises(InputError, match="Closest matches: liver"):
        describe_term(artifacts, "livre")


def test_term_with_skipped_stages_raises(tmp_path):
    artifacts = ArtifactPaths(tmp_path)
    artifacts.get_triples("demo").parent.mkdir(parents=True)
    artifacts.get_triples("demo").with_name("NOTE.txt").write_text("Skipped.")
    with pytest.raises(InputError, match="contains no graph"):
        describe_term(artifacts, "liver")
