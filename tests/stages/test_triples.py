"""Selection of triples by the settings, and each dataset's graphs. Only `check` and `triples` run."""

import shutil
from pathlib import Path

import polars as pl
import pytest
import yaml

from kg.terminology.config import TerminologyConfig
from kg.terminology.reader import read_terminology
from pipeline.errors import InputError
from pipeline.graph_answers.storage import read_graph
from pipeline.json_io import read_json, write_json
from pipeline.knowledge import Knowledge
from pipeline.paths import ARTIFACTS
from pipeline.project.study import apply_overrides
from stages import check, triples
from stages.orchestration.records.plan import get_local_reference
from stages.orchestration.runner.digests import hash_directory
from stages.orchestration.runner.stage import Stage
from tests.projects import Project
from tests.tiny_checkpoints import create_profile

PUBLIC_KNOWLEDGE = {"knowledge": {"path": "facts.csv", "public": True}}
GRAPH_ANSWERS_ID = "fit_graph_answers/mmcap-demo-0"


@pytest.fixture
def check_records(checkpoints, tmp_path, monkeypatch):
    """Return a function that overrides settings, runs `check`, and returns each record's settings by id.

    `graph_answers` is enabled only for MMCAP.
    """
    profile = create_profile(checkpoints)
    profile["mmcap"]["model"]["graph_answers"] = {"text_encoder": {"checkpoint": str(checkpoints / "bert")}}
    project = Project.create(tmp_path / "project", profile)
    (project / "facts.csv").write_text("Cyst,treatment,drainage\n")
    params = yaml.safe_load((project / "params.yaml").read_text())
    monkeypatch.chdir(project.root)

    def run_check(overrides=None):
        files = "params.yaml", "profiles/tiny.yaml"
        for file, settings in zip(files, apply_overrides(params, profile, overrides or {}), strict=True):
            (project / file).write_text(yaml.safe_dump(settings))
        check.run_stage()
        return {
            path.relative_to(ARTIFACTS.checks).with_suffix("").as_posix(): read_json(path)["settings"]
            for path in ARTIFACTS.checks.rglob("*.json")
            if path != ARTIFACTS.run_list
        }

    return run_check


def test_knowledge_changes_only_triples_and_provenance(check_records):
    slake_records, user_records = check_records(), check_records(PUBLIC_KNOWLEDGE)
    changed_ids = {name for name in slake_records if slake_records[name] != user_records[name]}
    assert changed_ids == {"triples/demo", "card/mmcap-demo-0", "report"}
    assert user_records[GRAPH_ANSWERS_ID] and not user_records["fit_graph_answers/kg_cmi-demo-0"]
    triples.run_stage(Stage("triples", ["demo"]), "demo")
    expected = [("Cyst", "treatment", "drainage", "facts.csv")]
    assert pl.read_parquet(ARTIFACTS.get_triples("demo")).rows() == expected


def test_triples_stage_applies_columns_and_keeps_relations_and_aliases(check_records):
    Path("facts.csv").write_text("b,c,a\ntreatment,aspirin,myocardial infarction\n")
    Path("relations.yaml").write_text("treatment: [What mends HEAD?]\n")
    columns = {"head": "a", "relation": "b", "tail": "c"}
    check_records({"knowledge": {"path": "facts.csv", "columns": columns, "relations": "relations.yaml"}})
    Path("terms.obo").write_text(
        '[Term]\nid: X:1\nname: myocardial infarction\nsynonym: "heart attack" EXACT []\n'
    )
    ARTIFACTS.terminology.mkdir(parents=True, exist_ok=True)
    read_terminology(TerminologyConfig(format="obo", path="terms.obo"), ARTIFACTS.terminology)
    triples.run_stage(Stage("triples", ["demo"]), "demo")
    graph = read_graph(ARTIFACTS.get_triples("demo").parent)
    knowledge = Knowledge(graph.store, None, graph.aliases, graph.relations)
    assert knowledge.ask("What mends a heart attack?").answer == "aspirin"
    assert "/relations.yaml" in Path(".git/info/exclude").read_text()


def test_each_dataset_uses_own_graphs_and_never_borrows_synthetic_ones(check_records):
    def get_graph_paths(names):
        paths = {"demo": "data/demo/slake", "real": "data/small/slake", "other": "other", "bare": "bare"}
        records = check_records(
            {"datasets": {name: {"format": "slake", "path": paths[name]} for name in names}}
        )
        organ_paths = [records[f"organ_graph/{name}"]["source"]["path"] for name in names]
        files = [records[f"triples/{name}"]["files"] for name in names]
        assert [entry and entry["source"]["path"] for entry in files] == organ_paths
        return organ_paths

    for directory in ("data/demo/slake", "other", "bare"):
        shutil.copytree("data/small/slake", directory)
    shutil.rmtree("bare/KG")
    expected = ["data/demo/slake/KG", "data/small/slake/KG", "data/small/slake/KG"]
    assert get_graph_paths(["demo", "real", "bare"]) == expected
    assert get_graph_paths(["demo", "bare"]) == ["data/demo/slake/KG", None]
    with pytest.raises(InputError, match=r"datasets\.bare: it has no graph of its own"):
        get_graph_paths(["real", "other", "bare"])


def test_without_slake_kg_triples_come_from_caption_graph_or_are_skipped(check_records):
    shutil.rmtree("data/small/slake/KG")
    assert (
        check_records({"kg.shuffle_edges": True})["triples/demo"]
        == check_records()["triples/demo"]
        is not None
    )
    records = check_records({"models": ["baseline"], "baseline.model.graph_answers": True})
    assert records["triples/demo"] is records["fit_graph_answers/baseline-demo-0"] is None


def test_continued_model_takes_postprocessing_from_profile(check_records, checkpoints):
    postprocessing_settings = {"opinions": {"recall": 20}}
    write_json(
        Path("saved/config.json"),
        {"format_version": 2, "kind": "mmcap", "postprocessing": postprocessing_settings},
    )
    records = check_records({"start_from.mmcap": "saved", "models": ["mmcap"]})
    assert records["postprocess/mmcap-demo-0"]["opinions"]["recall"] == 0
    expected = get_local_reference(hash_directory(checkpoints / "bert"))
    assert records[GRAPH_ANSWERS_ID]["graph_answers"]["text_encoder"]["checkpoint"] == expected


def test_private_triples_are_excluded_from_git_push_and_gallery(check_records):
    records = check_records({"knowledge.path": "facts.csv"})
    assert {run["model"] for run in records["gallery"]["runs"]} == {"kg_cmi", "baseline"}
    assert "/facts.csv" in Path(".git/info/exclude").read_text()
    assert "{push: false}" in Path("dvc.yaml").read_text()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"knowledge": {"path": "absent.csv", "public": True}}, "knowledge: absent.csv does not exist"),
        ({"knowledge": {"path": "facts.csv", "relations": "absent.yaml"}}, "absent.yaml is not a file"),
        ({"mmcap.model.graph_answers.widht": 8}, "graph_answers.widht: unknown key. Did you mean width?"),
        ({"mmcap.model.graph_answers": "sure"}, "expected true, false"),
    ],
)
def test_invalid_setting_names_key(check_records, overrides, message):
    with pytest.raises(InputError, match=message):
        check_records(overrides)
