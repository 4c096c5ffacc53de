"""Editing an input while a stage runs never causes DVC to cache outputs under mismatched input hashes."""

import shutil
from pathlib import Path

import pytest

from pipeline.errors import InputError
from pipeline.json_io import write_json
from stages import read_terminology
from stages.orchestration.runner.stage import Stage
from tests.projects import ENVIRONMENT


def test_code_edit_during_run_discards_result(stubbed_project, monkeypatch):
    stubbed_project.override_settings({"kg.min_count": 2})
    with monkeypatch.context() as patch:
        patch.setitem(ENVIRONMENT, "DURING_STAGE", "echo 'EDITED = True' >> kg/selection/build.py")
        log = stubbed_project.run("dvc", "repro", "build_graph", expect_failure=True)
    assert "The code of build_graph changed while build_graph ran" in log
    assert stubbed_project.repro("build_graph") == {"build_graph"}


def test_params_edit_during_run_takes_effect_in_next_run(stubbed_project, monkeypatch):
    stubbed_project.override_settings({"kg.min_count": 2})
    with monkeypatch.context() as patch:
        patch.setitem(ENVIRONMENT, "DURING_STAGE", "sed -i.old 's/min_count: 2/min_count: 5/' params.yaml")
        assert stubbed_project.repro("build_graph") == {"build_graph"}
    assert stubbed_project.read_json("artifacts/checks/build_graph.json")["settings"]["kg"]["min_count"] == 2
    assert stubbed_project.repro("build_graph") == {"build_graph"}


def test_dependency_edit_during_run_fails_stage(stubbed_project, monkeypatch):
    monkeypatch.chdir(stubbed_project.root)
    stage = Stage("build_graph", [])
    stubbed_project.append_text("kg/selection/build.py", "# A comment.\n")
    stage.finish()
    (stubbed_project / "artifacts/links/new.parquet").touch()
    with pytest.raises(InputError, match="artifacts/links changed while build_graph ran"):
        stage.finish()


def test_raw_data_edit_during_run_fails_stage(stubbed_project, monkeypatch):
    monkeypatch.chdir(stubbed_project.root)
    shutil.rmtree("artifacts/terminology")
    stage = Stage("read_terminology", [])
    read_terminology.run_stage(stage)
    stage.finish()
    stubbed_project.append_text(next(stubbed_project.root.glob("data/small/umls/**/MRCONSO.RRF")), "\n")
    with pytest.raises(InputError, match=r"data/small/umls\S* changed while read_terminology ran"):
        stage.finish()


@pytest.mark.parametrize("key", ["kg_cmi.model.text_encoder.checkpoint", "start_from.kg_cmi"])
def test_checkpoint_edit_before_or_during_run_fails_stage(stubbed_project, run_check, checkpoints, key):
    shutil.copytree(checkpoints / "bert", "source")
    if key.startswith("start_from"):
        write_json(Path("source/config.json"), {"format_version": 2, "kind": "kg_cmi"})
    run_check({key: "source"})
    stage = Stage("finetune", ["kg_cmi", "demo", "0"])
    stage.finish()
    Path("source/model.safetensors").write_bytes(b"other weights")
    with pytest.raises(InputError, match="source changed while finetune/kg_cmi-demo-0 ran"):
        stage.finish()
    with pytest.raises(InputError, match="source has changed since it was recorded"):
        Stage("finetune", ["kg_cmi", "demo", "0"])


def test_code_edit_after_check_fails_stage(stubbed_project, monkeypatch):
    monkeypatch.chdir(stubbed_project.root)
    stubbed_project.append_text("kg/selection/build.py", "EDITED = True\n")
    with pytest.raises(InputError, match="The code of build_graph has changed since it was recorded"):
        Stage("build_graph", [])
