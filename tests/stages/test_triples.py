"""Selection of triples by the settings, and the graph inputs of `finetune`.

Only the stages `check`, `triples`, `read_questions` and `split` run.
"""

import shutil
from pathlib import Path

import polars as pl
import pytest
import yaml

from pipeline.errors import InputError
from pipeline.json_io import read_json, write_json
from pipeline.paths import ARTIFACTS
from pipeline.project.study import apply_overrides
from stages import check, read_questions, split, triples
from stages.orchestration.runner.stage import Stage
from tests.projects import Project
from tests.tiny_checkpoints import create_profile

PUBLIC_KNOWLEDGE = {"knowledge": {"path": "facts.csv", "public": True}}
FINETUNE_ID = "finetune/mmcap-demo-0"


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
    assert changed_ids == {"triples", "card/mmcap-demo-0", "report"}
    assert user_records["fingerprint_inputs/mmcap"]["uses_triples"]
    assert not user_records["fingerprint_inputs/kg_cmi"]["uses_triples"]
    triples.run_stage(Stage("triples", []))
    assert pl.read_parquet(ARTIFACTS.triples).rows() == [("Cyst", "treatment", "drainage", "facts.csv")]


def test_finetune_receives_triples_and_boxes_of_training_images(check_records):
    from stages.finetune import read_graph_inputs

    settings = check_records()[FINETUNE_ID]["graph_answers"]
    triples.run_stage(Stage("triples", []))
    read_questions.run_stage(Stage("read_questions", ["demo"]), "demo")
    split.run_stage(Stage("split", ["demo"]), "demo")
    rows = pl.read_parquet(ARTIFACTS.get_split_rows("demo"))
    inputs = read_graph_inputs(settings, "demo", rows)
    assert ("Abscess", "treatment", "antibiotics", "en_disease.csv") in inputs.triples
    assert set(inputs.boxes["image"]) == set(rows.filter(part="train")["image"])


def test_without_slake_kg_triples_come_from_caption_graph_or_are_skipped(check_records, capsys):
    from stages.finetune import read_graph_inputs

    shutil.rmtree("data/small/slake/KG")
    assert check_records({"kg.shuffle_edges": True})["triples"] == check_records()["triples"] is not None
    records = check_records({"models": ["baseline"], "baseline.model.graph_answers": True})
    assert records["triples"] is None
    Stage("triples", []).write_placeholders()
    assert read_graph_inputs(records["finetune/baseline-demo-0"]["graph_answers"], "demo", None) is None
    assert "Graph answering is skipped" in capsys.readouterr().out


def test_continued_model_takes_postprocessing_from_profile(check_records, checkpoints):
    postprocessing_settings = {"opinions": {"recall": 20}}
    write_json(
        Path("saved/config.json"),
        {"format_version": 2, "kind": "mmcap", "postprocessing": postprocessing_settings},
    )
    settings = check_records({"start_from.mmcap": "saved", "models": ["mmcap"]})[FINETUNE_ID]
    assert settings["opinions"]["recall"] == 0
    assert settings["graph_answers"]["text_encoder"]["checkpoint"] == str(checkpoints / "bert")


def test_private_triples_are_excluded_from_git_push_and_gallery(check_records):
    records = check_records({"knowledge.path": "facts.csv"})
    assert {run["model"] for run in records["gallery"]["runs"]} == {"kg_cmi", "baseline"}
    assert "/facts.csv" in Path(".git/info/exclude").read_text()
    assert "{push: false}" in Path("dvc.yaml").read_text()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"knowledge": {"path": "absent.csv", "public": True}}, "knowledge: absent.csv does not exist"),
        ({"mmcap.model.graph_answers.widht": 8}, "graph_answers.widht: unknown key. Did you mean width?"),
        ({"mmcap.model.graph_answers": "sure"}, "expected true, false"),
    ],
)
def test_invalid_setting_names_key(check_records, overrides, message):
    with pytest.raises(InputError, match=message):
        check_records(overrides)
