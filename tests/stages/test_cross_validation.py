"""An all-folds entry of a private table, with a breakdown and an external system, through `dvc repro`."""

import json
import subprocess
import sys
from statistics import fmean, stdev

import polars as pl
import pytest

from pipeline.errors import InputError
from pipeline.inference import VQAPipeline
from tests.projects import ENVIRONMENT, Project
from tests.tiny_checkpoints import create_profile

pytestmark = pytest.mark.slow

FOLD_COUNT = 3
SITES = ["Northfield", "Southmead"]
KILL_SCRIPT = """
import os, signal, stages.finetune
from stages.orchestration.runner.main import main

finetune_model = stages.finetune.finetune_model
def kill_at_second_fold(job, context, directory):
    if "fold-1" in directory.parts:
        os.kill(os.getpid(), signal.SIGKILL)
    return finetune_model(job, context, directory)
stages.finetune.finetune_model = kill_at_second_fold
main()
"""


@pytest.fixture(scope="module")
def cross_validated_project(build_once, checkpoints):
    """A project whose first `finetune` was killed after fold 0. `repro.log` has the log of the next run."""

    def run_pipeline(root):
        project = Project.create(root, create_profile(checkpoints))
        image_rank = pl.col("img_name").rank("dense")
        rows = pl.DataFrame(project.read_json("data/small/slake/train.json")).filter(q_lang="en")
        rows = rows.select(
            "question", "answer", id=pl.format("ACC{}", "qid"), image="img_name",
            patient=pl.format("MRN{}", image_rank // 2), site=(image_rank % 2).replace_strict([0, 1], SITES),
        )  # fmt: skip
        rows.write_csv(project / "data/table.csv")
        rows.select("id", prediction=pl.format("The answer is {}.", "answer")).write_csv(project / "vlm.csv")
        entry = {"format": "table", "path": "data/table.csv", "images": "data/small/slake/imgs"}
        entry |= {"split": "kfold", "folds": FOLD_COUNT}
        project.override_settings({
            "models": ["baseline"], "baseline.training.refit": True, "captions": {},
            "datasets": {"cv": entry | {"breakdown": ["site"]}, "one": entry | {"fold": 1}},
            "external": {"vlm-1.5": {"dataset": "cv", "predictions": "vlm.csv"}},
        })  # fmt: skip
        (project / "first.log").write_text(project.run("dvc", "repro", "fingerprint_inputs"))
        command = [sys.executable, "-c", KILL_SCRIPT, "finetune", "baseline", "cv", "0"]
        assert subprocess.run(command, cwd=root, env=ENVIRONMENT).returncode < 0
        (project / "repro.log").write_text(project.run("dvc", "repro"))

    return Project(build_once("cross_validated", run_pipeline))


def test_interrupted_run_keeps_finished_fold_and_its_curves(cross_validated_project):
    log = (cross_validated_project / "repro.log").read_text()
    assert [f"Training fold {fold}" in log for fold in range(FOLD_COUNT)] == [False, True, True]
    curves = (cross_validated_project / "artifacts/curves/baseline-cv-0").glob("**/fold-*/train/loss.tsv")
    assert len(list(curves)) == FOLD_COUNT


def test_fold_equals_single_fold_entry(cross_validated_project):
    project = cross_validated_project
    fold_weights = project / "artifacts/runs/baseline-cv-0/fold-1/model.safetensors"
    assert (
        fold_weights.read_bytes()
        == (project / "artifacts/models/baseline-one-0/model.safetensors").read_bytes()
    )
    fold_metrics = project.read_json("reports/baseline-cv-0/details.json")["folds"][1]
    assert fold_metrics == project.read_json("reports/baseline-one-0/metrics.json")
    fold_audit = project.read_json("reports/baseline-cv-0/audit.json")["folds"][1]
    assert fold_audit == project.read_json("reports/baseline-one-0/audit.json")


def test_scores_have_one_row_for_each_system(cross_validated_project):
    project = cross_validated_project
    predictions = pl.read_ndjson(project / "artifacts/scores/baseline-cv-0/predictions.jsonl")
    assert sorted(predictions["id"]) == sorted(pl.read_csv(project / "data/table.csv")["id"])
    scores = predictions.group_by("fold").agg(pl.col("correct").mean() * 100)["correct"]
    model_row, external_row = pl.read_csv(project / "reports/scores.csv").filter(dataset="cv").to_dicts()
    assert (model_row["overall"], model_row["deviation"]) == pytest.approx(
        (fmean(scores), stdev(scores)), abs=0.02
    )
    assert [external_row[key] for key in ("model", "overall", "extracted_overall")] == ["vlm-1.5", 0, 100]
    assert "means over 3 folds" in (project / "artifacts/models/baseline-cv-0/README.md").read_text()
    runs = "reports/baseline-cv", "reports/vlm-1.5-cv"
    output = project.run("kgvqa", "compare", *runs, "--metric", "accuracy", "--json")
    assert json.loads(output)["first"] == model_row["pooled"]


def test_private_values_are_not_in_reports_or_git(cross_validated_project):
    project = cross_validated_project
    content = "".join(file.read_text() for file in (project / "reports").rglob("*") if file.is_file())
    assert [text for text in (*SITES, "MRN0", "ACC1", "vlm.csv") if text in content] == []
    assert "group 2" in (project / "reports/scores.txt").read_text()
    assert "vlm.csv" not in project.run("git", "status", "--short")


def test_skipped_stages_and_folds_leave_no_empty_or_placeholder_file(cross_validated_project):
    project = cross_validated_project
    assert "is empty" not in (project / "first.log").read_text() + (project / "repro.log").read_text()
    files = [path for path in (project / "artifacts").rglob("*") if path.is_file()]
    assert {path.name for path in files if not path.stat().st_size} <= {"skipped.jsonl"}
    for directory, expected in (("stage_one", set()), ("models/baseline-cv-0", {"README.md"})):
        assert {path.name for path in (project / "artifacts" / directory).iterdir()} == {
            "NOTE.txt"
        } | expected
    assert "WARNING" not in project.run("dvc", "plots", "show", "--out", project.root.parent / "plots")


def test_run_directory_names_fold_models(cross_validated_project):
    with pytest.raises(InputError, match="Use one of artifacts/runs/baseline-cv-0/fold-0 to fold-2"):
        VQAPipeline(cross_validated_project / "artifacts/models/baseline-cv-0")


def test_scoring_changes_rerun_no_model(cross_validated_project, tmp_path):
    project = cross_validated_project.copy(tmp_path / "project")
    project.override_settings({"datasets.cv.public_columns": ["site"]})
    lines = (project / "vlm.csv").read_text().splitlines()
    (project / "vlm.csv").write_text("\n".join(lines[:-2]))
    stage_names = {name.partition("@")[0] for name in project.repro()}
    assert not stage_names & {"read_questions", "split", "encode_images", "finetune", "predict"}
    score_text = (project / "reports/scores.txt").read_text()
    assert SITES[0] in score_text
    assert "has no prediction for 2 questions" in score_text
