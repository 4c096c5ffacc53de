"""`kgvqa plan` against what `dvc repro` then does."""

import pytest
from PIL import Image

from stages.orchestration.planning.forecast import Action, forecast_pipeline
from stages.orchestration.planning.formatting import format_forecasts
from tests.projects import Project
from tests.tiny_checkpoints import create_profile


@pytest.fixture
def project(stubbed_project, monkeypatch):
    monkeypatch.chdir(stubbed_project.root)
    return stubbed_project


def read_tracked_files(project):
    files = [project / "dvc.lock", project / "dvc.yaml", *(project / "artifacts").rglob("*")]
    return {file: file.read_bytes() for file in files if file.is_file()}


def get_reasons(forecasts, *actions):
    return {forecast.name: forecast.reason for forecast in forecasts if forecast.action in actions}


def test_edits_are_explained_and_change_no_file(project):
    assert format_forecasts(forecast_pipeline([])) == "Nothing to do."
    project.override_settings({"mmcap.training.learning_rate": 0.1})
    project.append_text("pipeline/models/kg_cmi/cross_mamba.py", "EDITED = True\n")
    Image.new("L", (8, 8)).save(project / "data/small/slake/imgs/demo0/source.jpg")
    (project / "artifacts/overlap.json").unlink()
    original_files = read_tracked_files(project)
    forecasts = forecast_pipeline(["finetune"])
    assert get_reasons(forecasts, Action.RUN) == {
        "read_questions@demo": "raw data changed",
        "find_overlap": "artifacts/overlap.json is deleted",
        "finetune@mmcap-demo-0": "training.learning_rate changed",
        "finetune@kg_cmi-demo-0": "code changed",
    }
    assert get_reasons(forecasts, Action.MAY_RUN)["split@demo"] == "after read_questions@demo"
    assert read_tracked_files(project) == original_files


def test_duration_is_given_only_for_recorded_settings(project):
    project.override_settings({"seeds": [0, 1], "mmcap.training.learning_rate": 0.1})
    forecasts = forecast_pipeline(["finetune"])
    assert {forecast.name: forecast.duration and forecast.duration.arguments for forecast in forecasts} == {
        "finetune@mmcap-demo-0": None,
        "finetune@mmcap-demo-1": None,
        "finetune@kg_cmi-demo-1": ["kg_cmi", "demo", "0"],
    }
    assert "omits 2 of 3 stages" in format_forecasts(forecasts)


@pytest.mark.slow
def test_forecast_matches_repro(project):
    project.override_settings({"datasets.demo.split": "by_image"})
    forecasts = forecast_pipeline([])
    assert set(get_reasons(forecasts, Action.RUN)) >= {"split@demo"}
    expected_stages = set(get_reasons(forecasts, Action.RUN, Action.MAY_RUN))
    executed_stages = project.repro()
    skipped_stages = {
        name
        for name in executed_stages
        if not project.read_json(f"artifacts/checks/{name.replace('@', '/')}.json")["settings"]
    }
    assert executed_stages - skipped_stages == expected_stages


def test_new_project_has_plan_without_estimate(tmp_path, checkpoints):
    project = Project.create(tmp_path / "new", create_profile(checkpoints))
    params_file = project / "params.yaml"
    params_file.write_text(params_file.read_text().replace("data/small", "data/demo"))
    output = project.run("kgvqa", "plan")
    assert "finetune@baseline-demo-0" in output
    assert "No estimate" in output
    assert not any((project / path).exists() for path in ("dvc.lock", "artifacts", "data/demo"))
