"""Study parsing, and the validation that precedes training."""

import pytest
import yaml

from pipeline.errors import InputError
from pipeline.json_io import write_json
from pipeline.project.execution_options import ExecutionOptions
from pipeline.project.study import apply_overrides, read_study, run_study
from pipeline.project.workspace import lock_workspace
from tests.pipeline.evaluation.run_factory import DATASET, PATIENT_COLUMN, RunFactory
from tests.projects import ROOT


def write_params(directory, **overrides):
    params = {"profile": "p", "models": ["kg_cmi"], "seeds": [0], "captions": {}, "datasets": {}}
    (directory / "params.yaml").write_text(yaml.safe_dump(params | overrides))


def test_read_study_resolves_yaml_merge_keys():
    study = yaml.safe_load((ROOT / "studies.yaml").read_text())["kg_cmi_modules"]
    expected = {name: study["settings"] | overrides for name, overrides in study["variants"].items()}
    assert read_study(ROOT, "kg_cmi_modules").overrides_by_variant == expected
    assert len(expected["none"]) == 7


def test_read_study_accepts_numeric_name_and_empty_variant(tmp_path):
    (tmp_path / "studies.yaml").write_text(
        "a:\n  settings: {x: 1}\n  variants:\n    full:\n    0.1: {x: 2}\n"
    )
    assert read_study(tmp_path, "a").overrides_by_variant == {"full": {"x": 1}, "0.1": {"x": 2}}


def test_apply_overrides_creates_missing_sections():
    overrides = {"kg.shuffle_edges": True, "link.threshold": 1, "mmcap.model.type_prompt": False}
    params, profile = apply_overrides({"kg": None}, {}, overrides)
    assert params == {"kg": {"shuffle_edges": True}}
    assert profile == {"link": {"threshold": 1}, "mmcap": {"model": {"type_prompt": False}}}


@pytest.mark.parametrize(
    ("variants", "start_from", "message"),
    [
        ("{b: {models: kg_cmi}}", "{}", r"a\.b: models: must be a list"),
        ("{../up: {}}", "{}", r"a\.variants\.\.\./up.*should match"),
        ("{b: {pretrain.model.knowledge: false}}", "{stage_one: x}", "knowledge has no effect.*stage_one"),
        ("{b: {kg_cmi.model.graph: false}}", "{kg_cmi: x}", r"graph has no effect.*start_from\.kg_cmi"),
    ],
)
def test_invalid_name_or_ineffective_override_is_rejected(tmp_path, variants, start_from, message):
    (tmp_path / "studies.yaml").write_text(f"a: {{variants: {variants}}}")
    write_params(tmp_path, start_from=yaml.safe_load(start_from))
    with pytest.raises(InputError, match=message):
        run_study(tmp_path, "a", [], [], share_stage_one=False)


@pytest.mark.parametrize("model", ["kg_cmi", "baseline"])
def test_pretraining_override_is_rejected_for_model_without_stage_one(tmp_path, model):
    (tmp_path / "studies.yaml").write_text("a: {variants: {b: {pretrain.model.knowledge: false}}}")
    write_params(tmp_path, profile="paper", models=["mmcap", model])
    (tmp_path / "profiles").symlink_to(ROOT / "profiles")
    with pytest.raises(InputError, match=f"knowledge has no effect on {model}, which does not load"):
        run_study(tmp_path, "a", [], [], share_stage_one=False)


def test_study_format_filters_datasets_with_minimal_profile(tmp_path, monkeypatch):
    (tmp_path / "studies.yaml").write_text("a: {format: slake, variants: {b: {datasets.*.split: by_fact}}}")
    write_params(tmp_path, datasets={"rad": {"format": "vqa_rad"}})
    with pytest.raises(InputError, match="requires a dataset with format slake"):
        run_study(tmp_path, "a", [], [], share_stage_one=False)

    write_params(tmp_path, datasets={"rad": {"format": "vqa_rad"}, "s": {"format": "slake"}})
    workspace = tmp_path / "workspace"
    for directory in (tmp_path, workspace):
        (directory / "profiles").mkdir(parents=True)
    (tmp_path / "profiles/p.yaml").write_text("vision: {}")
    monkeypatch.setattr("pipeline.project.study.prepare_workspace", lambda project_directory: workspace)
    with pytest.raises(InputError, match="a: b failed"):  # the workspace has no dvc.yaml
        run_study(tmp_path, "a", [], [1], share_stage_one=False)
    params = yaml.safe_load((workspace / "params.yaml").read_text())
    assert params["datasets"] == {"s": {"format": "slake", "split": "by_fact"}}
    assert yaml.safe_load((workspace / "profiles/p.yaml").read_text()) == {"vision": {}}


def test_concurrent_study_is_rejected_before_it_changes_workspace(tmp_path):
    (tmp_path / "studies.yaml").write_text("a: {variants: {b: {}}}")
    write_params(tmp_path)
    with lock_workspace(tmp_path), pytest.raises(InputError, match="Another `kgvqa study` is running"):
        run_study(tmp_path, "a", [], [], share_stage_one=False)
    assert not (tmp_path / ".kgvqa/study").exists()


def test_study_results_have_no_private_names_or_paths(tmp_path, monkeypatch):
    workspace = tmp_path / "workspace"
    factory = RunFactory(workspace, patient=PATIENT_COLUMN)
    run = factory.create_run(parent="artifacts/scores")
    write_json(
        factory.artifacts.run_list,
        [{"name": run.name, "model": run.model, "dataset": DATASET, "trained_on": None}],
    )
    sources = {"datasets": {DATASET: {"private": True}}, "models": {run.model: {}}}
    write_json(factory.artifacts.get_stage_record("report"), {"settings": {"sources": sources}})
    for directory in (tmp_path, workspace):
        (directory / "profiles").mkdir()
    (tmp_path / "profiles/p.yaml").write_text("vision: {checkpoint: /secure/vit}  # was /secure/old")
    (tmp_path / "studies.yaml").write_text("a: {variants: {b: {}}}")
    write_params(tmp_path, datasets={DATASET: {"format": "table", "path": "secure.csv"}})
    monkeypatch.setattr("pipeline.project.study.prepare_workspace", lambda project_directory: workspace)
    monkeypatch.setattr("pipeline.project.study.reproduce_scores", lambda workspace, label, options: None)
    run_study(tmp_path, "a", [], [], share_stage_one=False)
    content = "".join(file.read_text() for file in (tmp_path / "studies/a/b" / run.name).iterdir())
    assert "format: table" in content
    assert [text for text in ("secure", "MRN", ".png") if text in content] == []


@pytest.mark.parametrize(
    ("model", "share_stage_one", "expected_calls"),
    [
        ("baseline", False, [([0, 1], None)]),
        ("mmcap", True, [([0, 1], None)]),
        ("mmcap", False, [([0], None), ([1], 1)]),
    ],
)
def test_concurrent_study_groups_seeds_by_stage_one(
    tmp_path, monkeypatch, model, share_stage_one, expected_calls
):
    workspace, calls = tmp_path / "workspace", []
    for directory in (tmp_path, workspace):
        (directory / "profiles").mkdir(parents=True)
    (tmp_path / "profiles/p.yaml").write_text("pretrain: {training: {steps: 1}}")
    (tmp_path / "studies.yaml").write_text("a: {variants: {b: {}}}")
    write_params(tmp_path, models=[model])

    def record_settings(workspace, label, options):
        params, profile = (
            yaml.safe_load((workspace / name).read_text()) for name in ("params.yaml", "profiles/p.yaml")
        )
        calls.append((params["seeds"], profile["pretrain"]["training"].get("seed")))
        (workspace / "staging").mkdir(exist_ok=True)

    monkeypatch.setattr("pipeline.project.study.prepare_workspace", lambda project_directory: workspace)
    monkeypatch.setattr("pipeline.project.study.reproduce_scores", record_settings)
    monkeypatch.setattr("pipeline.project.study._copy_scores", lambda *arguments: None)
    run_study(tmp_path, "a", [], [0, 1], share_stage_one, ExecutionOptions(jobs=2))
    assert calls == expected_calls
