"""A project in which every private input holds a canary, through `dvc repro`, git and `dvc push`."""

import shutil

import polars as pl
import pytest

from tests.pipeline.graph_answers.helpers import create_graph_inputs
from tests.projects import Project
from tests.tiny_checkpoints import create_profile

CANARY = "zebrafinch"  # not "canary", which is in the path of `tmp_path`
ROW_COUNT = 18


def write_private_inputs(project):
    (project / "scans").mkdir()
    ids = [f"{CANARY}{index}" for index in range(ROW_COUNT)]
    for index, name in enumerate(ids):
        shutil.copy(project / f"data/small/slake/imgs/demo{index}/source.jpg", project / f"scans/{name}.jpg")
    rows = pl.DataFrame({"id": ids}).with_columns(
        image=pl.col("id") + ".jpg",
        patient="id",
        question=pl.format("What is {}?", "id"),
        answer=pl.lit(CANARY),
        site=pl.lit(CANARY),
    )
    rows.write_csv(project / "ward.csv")
    files = {
        "train.txt": "\n".join(ids[:12]),
        "validation.txt": "\n".join(ids[12:15]),
        "test.txt": "\n".join(ids[15:]),
        "terms.csv": f"answer,synonym\n{CANARY},{CANARY} bird",
        "judged.csv": f"id,verdict\n{ids[-1]},true",
        "system.csv": "\n".join(["id,prediction", *(f"{name},{CANARY}" for name in ids[15:])]),
        "facts.csv": f"head,relation,tail\n{CANARY},treatment,{CANARY} seed",
        "relations.yaml": f"treatment:\n  - Which {CANARY} cures HEAD?",
        "notes.csv": f"image,caption\n{ids[0]}.jpg,A {CANARY}.",
    }
    for name, text in files.items():
        (project / name).write_text(text)


def list_files_with_canary(directory):
    def read_text(path):
        content = path.read_bytes()
        return str(pl.read_parquet(content).rows()) if content.startswith(b"PAR1") else str(content)

    files = [path for path in directory.rglob("*") if path.is_file()]
    assert files
    return [path for path in files if CANARY in read_text(path).lower()]


@pytest.mark.slow
def test_canary_is_absent_from_git_default_remote_and_reports(checkpoints, tmp_path):
    project = Project.create(tmp_path / "project", create_profile(checkpoints))
    write_private_inputs(project)
    table = {"format": "table", "path": "ward.csv", "images": "scans", "split": "file", "breakdown": ["site"]}
    table |= {"lists": {name: f"{name}.txt" for name in ("train", "validation", "test")}}
    project.override_settings({
        "models": ["baseline"],
        "baseline.model.graph_answers": create_graph_inputs(checkpoints).settings.model_dump(mode="json"),
        "datasets": {"ward": table | {"synonyms": "terms.csv"}},
        "captions": {"notes": {"format": "table", "path": "notes.csv", "images": "scans"}},
        "knowledge": {"path": "facts.csv", "relations": "relations.yaml"},
        "external": {"other": {"dataset": "ward", "predictions": "system.csv", "verdicts": "judged.csv"}},
    })  # fmt: skip
    project.run("dvc", "remote", "add", "--default", "store", tmp_path / "remote")
    project.repro()
    project.commit()
    project.run("dvc", "push", "--all-commits", "--run-cache")
    project.run("git", "clone", "--quiet", ".", tmp_path / "clone")
    Project(tmp_path / "clone").run("dvc", "pull", "--allow-missing")

    assert list_files_with_canary(project / "artifacts/models")
    assert (tmp_path / "clone/artifacts/metrics/baseline-ward-0.json").is_file()
    for directory in (tmp_path / "clone", tmp_path / "remote", project / "reports"):
        assert list_files_with_canary(directory) == []
    assert project.read_json("artifacts/models/baseline-ward-0/origin.json")["private"]
