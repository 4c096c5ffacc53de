"""End-to-end tests of `dvc repro` on tiny models, without stubs."""

import json
import re
import shutil
from importlib.metadata import version

import pytest
import yaml
from safetensors.torch import load_file

from pipeline.data.answers import normalize_answer
from stages.orchestration.records.builder import RUN_STAGES
from tests.projects import ROOT, Project, parse_executed_stages
from tests.tiny_checkpoints import create_profile

MODELS = ["mmcap", "kg_cmi", "baseline"]
TEST_ROW_COUNT = 29
FORMAT_1_DIRECTORY = ROOT / "tests/fixtures/format_1"


def list_file_names(directory):
    return [path.name for path in directory.iterdir()]


@pytest.mark.parametrize("model", MODELS)
def test_every_test_question_is_answered_once_and_scored(completed_project, model):
    rows = completed_project.read_jsonl(f"reports/{model}-demo-0/predictions.jsonl")
    metrics = completed_project.read_json(f"reports/{model}-demo-0/metrics.json")
    questions = completed_project.read_json("data/small/slake/test.json")
    assert sorted(row["id"] for row in rows) == sorted(str(question["qid"]) for question in questions)
    for answer_type in ("open", "closed", "overall"):
        is_correct = [
            normalize_answer(row["answer"]) == normalize_answer(row["prediction"])
            for row in rows
            if answer_type in (row["answer_type"], "overall")
        ]
        expected = 100 * sum(is_correct) / len(is_correct)
        assert metrics["accuracy"][answer_type] == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("directory", ["stage_one", *(f"models/{model}-demo-0" for model in MODELS)])
def test_saved_model_contains_no_local_path(completed_project, checkpoints, directory):
    files = [path for path in (completed_project / "artifacts" / directory).rglob("*") if path.is_file()]
    assert {"config.json", "model.safetensors", "tokenizer_config.json"} <= {path.name for path in files}
    for local_path in (checkpoints.parent, completed_project.root, ROOT, "data/small"):
        assert [path for path in files if str(local_path).encode() in path.read_bytes()] == []


@pytest.mark.parametrize(
    ("directory", "precision_keys"),
    [("stage_one", ["images"]), ("models/baseline-demo-0", ["images", "augmented_views"])],
)
def test_saved_model_records_its_origin(completed_project, directory, precision_keys):
    origin = completed_project.read_json(f"artifacts/{directory}/origin.json")
    assert (origin["private"], origin["device"], origin["versions"]["torch"]) == (
        False,
        "cpu",
        version("torch"),
    )
    assert list(origin["feature_precision"]) == precision_keys
    assert set(origin["feature_precision"].values()) <= {"float32", "bfloat16", "int8"}


def test_finetune_rejects_stage_one_that_differs_from_its_digest(project):
    (project / "artifacts/stage_one/concepts.json").write_text("[]")
    log = project.run("python", "-m", "stages", "finetune", "mmcap", "demo", "0", expect_failure=True)
    assert "artifacts/stage_one has changed since it was recorded" in log


def test_dvc_shows_metrics_and_curves(project):
    assert "accuracy.overall" in project.run("dvc", "metrics", "show")
    assert "WARNING" not in project.run("dvc", "plots", "show")
    assert "validation/overall" in (project / "dvc_plots/index.html").read_text()


@pytest.mark.slow
def test_refit_runs_only_when_scoring_test_rows(project):
    for score_on, expects_refit in (("validation", False), ("test", True)):
        project.override_settings(
            {"score_on": score_on, "mmcap.training.refit": True, "mmcap.training.steps": 2}
        )
        log = project.run("dvc", "repro", "finetune@mmcap-demo-0")
        assert "Step 2 of 2" in log and ("Refitting" in log) == expects_refit


@pytest.mark.slow
def test_dataset_models_setting_skips_other_models(project):
    project.override_settings({"datasets.demo.models": ["kg_cmi"]})
    assert "trains on" not in project.run("dvc", "repro")
    assert [path.parent.name for path in project.root.glob("reports/*/metrics.json")] == ["kg_cmi-demo-0"]
    assert "is not trained on" in (project / "artifacts/models/mmcap-demo-0/NOTE.txt").read_text()


@pytest.mark.slow
def test_new_model_package_appears_in_report(project, add_model_package):
    add_model_package(project)
    run_stages = {f"{name}@probe-demo-0" for name in RUN_STAGES}
    executed_stages = project.repro() - {"predict_transfer", "evaluate_transfer"}
    assert executed_stages == run_stages | {
        "encode_model_images@probe-demo",
        "fingerprint_inputs@probe-demo",
        "summarize_validation",
        "gallery",
        "report",
    }
    assert len(project.read_jsonl("reports/probe-demo-0/predictions.jsonl")) == TEST_ROW_COUNT
    for file in ("reports/index.html", "reports/scores.txt", "artifacts/models/probe-demo-0/README.md"):
        assert "LinearProbe" in (project / file).read_text()


@pytest.mark.slow
def test_baseline_needs_no_graph_and_reuses_features_after_data_move(checkpoints, tmp_path):
    profile = {key: create_profile(checkpoints)[key] for key in ("vision", "baseline")}
    project = Project.create(tmp_path / "project", profile)
    with project.edit_yaml() as params:
        del params["terminology"]
        params.update(models=["baseline"], captions={})
    for name in ("umls", "roco", "slake/KG"):
        shutil.rmtree(project / "data/small" / name)
    assert project.run("dvc", "repro").count("trains on") == 1
    assert len(project.read_jsonl("reports/baseline-demo-0/predictions.jsonl")) == TEST_ROW_COUNT
    assert list_file_names(project / "artifacts/stage_one") == ["NOTE.txt"]

    dataset = {"format": "slake", "path": str(shutil.move(project / "data/small/slake", tmp_path / "moved"))}
    datasets = {"demo": dataset | {"split": "official"}, "second": dataset | {"split": "by_image"}}
    project.override_settings({"datasets": datasets})
    log = project.run("dvc", "repro")
    assert {name for name in parse_executed_stages(log) if "demo" in name} == {
        "read_questions@demo",
        "audit@demo",
    }
    assert "Copying artifacts/questions/encoded/demo" in log and log.count("trains on") == 1
    assert project.read_jsonl("reports/baseline-second-0/predictions.jsonl")


@pytest.mark.slow
def test_start_from_stage_one_needs_no_graph(project, tmp_path):
    source_directory = shutil.copytree(project / "artifacts/stage_one", tmp_path / "stage_one")
    with project.edit_yaml() as params:
        del params["terminology"]
        params.update(captions={}, models=["mmcap"], start_from={"stage_one": str(source_directory)})
    shutil.rmtree(project / "data/small/umls")
    project.repro()
    assert list_file_names(project / "artifacts/graph") == ["NOTE.txt"]
    expected_weights = (source_directory / "model.safetensors").read_bytes()
    assert (project / "artifacts/stage_one/model.safetensors").read_bytes() == expected_weights
    assert "trained elsewhere" in (project / "artifacts/models/mmcap-demo-0/README.md").read_text()
    assert "is unknown" in (project / "reports/scores.txt").read_text()


@pytest.mark.slow
def test_format_1_directories_serve_as_start_from(project, checkpoints):
    shutil.copytree(checkpoints / "vit", project / "checkpoints/vit")
    overrides = {f"{model}.training.steps": 2 for model in ("mmcap", "kg_cmi")}
    vision_settings = json.loads((FORMAT_1_DIRECTORY / "stage_one/config.json").read_text())["vision"]
    project.override_settings(overrides | {"models": ["mmcap", "kg_cmi"], "vision": vision_settings})

    def continue_training(*model_kinds):
        project.override_settings(
            {"start_from": {model_kind: str(FORMAT_1_DIRECTORY / model_kind) for model_kind in model_kinds}}
        )
        project.repro("card")

    def assert_has_frozen_weights_of(model, model_kind):
        name = "vision.network.embeddings.cls_token"
        weights = load_file(project / f"artifacts/models/{model}-demo-0/model.safetensors")
        assert weights[name].equal(load_file(FORMAT_1_DIRECTORY / model_kind / "model.safetensors")[name])
        assert len(project.read_jsonl(f"artifacts/scores/{model}-demo-0/predictions.jsonl")) == TEST_ROW_COUNT

    def read_config(model):
        return project.read_json(f"artifacts/models/{model}-demo-0/config.json")

    continue_training("stage_one", "kg_cmi")
    assert_has_frozen_weights_of("mmcap", "stage_one")
    assert_has_frozen_weights_of("kg_cmi", "kg_cmi")
    assert read_config("kg_cmi")["nodes"] == ["root", "lung", "liver", "cyst", "nodule"]
    assert read_config("mmcap")["stage_one"]["language_model"]["checkpoint"] == "checkpoints/gpt2"
    assert not read_config("mmcap")["gate"]

    continue_training("mmcap", "kg_cmi")
    assert_has_frozen_weights_of("mmcap", "mmcap")
    assert read_config("mmcap")["gate"] and read_config("mmcap")["format_version"] == 3


@pytest.mark.slow
def test_continued_training_on_private_table_keeps_rows_out_of_reports(project, tmp_path):
    source_directory = shutil.copytree(project / "artifacts/models/kg_cmi-demo-0", tmp_path / "source")
    (tmp_path / "scans").mkdir()
    lines = ["image,question,answer"]
    for index in range(18):
        shutil.copy(
            project / f"data/small/slake/imgs/demo{index}/source.jpg", tmp_path / f"scans/mrn{index}.jpg"
        )
        lines.append(f"mrn{index}.jpg,Confidential question {index}?,{'secret' if index % 2 else 'yes'}")
    (tmp_path / "ward.csv").write_text("\n".join(lines))
    table = {"format": "table", "path": str(tmp_path / "ward.csv"), "images": str(tmp_path / "scans")}
    with project.edit_yaml() as params:
        test_set = params["datasets"]["demo"] | {"split": "test_only", "trained_on": "ward"}
        params.update(models=["kg_cmi"], start_from={"kg_cmi": str(source_directory)})
        params["datasets"] = {"ward": table | {"split": "by_image"}, "other": test_set}
    project.override_settings({"kg_cmi.training.refit": True, "kg_cmi.training.parts.adapter.tune": "frozen"})
    project.repro()

    model_directory = project / "artifacts/models/kg_cmi-ward-0"
    source_answers = project.read_json(source_directory / "config.json")["answers"]
    assert project.read_json(model_directory / "config.json")["answers"] == [*source_answers, "secret"]
    source_tokens, tuned_tokens = (
        load_file(directory / "model.safetensors")["adapter.vision_tokens"]
        for directory in (source_directory, model_directory)
    )
    assert source_tokens.equal(tuned_tokens)
    assert len(project.read_jsonl("reports/kg_cmi-other-0/predictions.jsonl")) == TEST_ROW_COUNT
    model_card, page = (
        (model_directory / "README.md").read_text(),
        (project / "reports/index.html").read_text(),
    )
    assert "private data" in model_card and "Confidential" not in model_card + page
    assert "<figure" not in page  # `other` is public, but its predictions contain private answers from `ward`
    report_files = [path for path in (project / "reports").rglob("*") if path.is_file()]
    assert project / "reports/kg_cmi-ward-0/metrics.json" in report_files
    assert [
        path
        for path in report_files
        if re.search(rb"mrn\d+\.jpg|ward\.csv|Confidential|secret", path.read_bytes())
    ] == []


@pytest.mark.slow
def test_trainable_encoders_with_augmentation_lora_checkpointing_and_workers(project, checkpoints):
    options = {"steps": 4, "accumulate": 2, "gradient_checkpointing": True, "precision": "bf16"}
    with project.edit_yaml("profiles/tiny.yaml") as profile:
        profile["vision"]["train"] = True
        profile["pretrain"]["training"] |= options | {"augment": True}
        profile["mmcap"]["training"] |= options | {"parts": {"language_model": {"tune": "lora"}}}
        profile["mmcap"]["model"] |= {"gate": profile["embed_concepts"], "answer_vocabulary": True}
        profile["kg_cmi"]["training"] |= options | {"augment": True}
        profile["kg_cmi"]["model"] |= {"lookup": True, "opinions": {"recall": 20, "quote": True}}
        profile["kg_cmi"]["model"]["vision"] = profile["vision"] | {"size": 48}
        profile["baseline"]["training"] |= options
    project.override_settings({"runtime.workers": 1})
    project.repro()
    initial_weights, pretrained_weights, finetuned_weights = (
        load_file(directory / "model.safetensors")
        for directory in (
            checkpoints / "vit",
            project / "artifacts/stage_one",
            project / "artifacts/models/mmcap-demo-0",
        )
    )
    cls_token, prefix = "vision.network.embeddings.cls_token", "language_model.network.transformer."
    assert not pretrained_weights[cls_token].equal(initial_weights["embeddings.cls_token"])
    assert finetuned_weights[cls_token].equal(pretrained_weights[cls_token])
    assert not finetuned_weights[f"{prefix}h.0.attn.c_attn.weight"].equal(
        pretrained_weights[f"{prefix}h.0.attn.c_attn.weight"]
    )
    assert finetuned_weights[f"{prefix}wte.weight"].equal(pretrained_weights[f"{prefix}wte.weight"])
    assert not any("lora" in name for name in finetuned_weights)


@pytest.mark.slow
def test_study_reuses_cached_stages_and_preserves_settings(project):
    def read_settings_files():
        return [(project / file).read_bytes() for file in ("params.yaml", "dvc.lock", "profiles/tiny.yaml")]

    original_contents = read_settings_files()
    log = project.run("kgvqa", "study", "kg_cmi_interaction")
    assert log.count("Running stage 'finetune") == 1
    assert not {"pretrain", "link"} & parse_executed_stages(log)
    assert read_settings_files() == original_contents
    directory = project / "studies/kg_cmi_interaction"
    expected_metrics = project.read_json("reports/kg_cmi-demo-0/metrics.json")
    assert project.read_json(directory / "mamba/kg_cmi-demo-0/metrics.json") == expected_metrics
    header, *rows = (line.split(",") for line in (directory / "scores.csv").read_text().splitlines())
    assert [row[0] for row in rows] == ["mamba", "attention"]
    assert len({row[header.index("gigaflops")] for row in rows}) == 2

    log = project.run("kgvqa", "study", "mmcap_modules", "--variant", "no_pretraining", "--seed", "1")
    assert "pretrain" in parse_executed_stages(log)
    profile_file = project / "studies/mmcap_modules/no_pretraining/mmcap-demo-1/tiny.yaml"
    assert yaml.safe_load(profile_file.read_text())["pretrain"]["training"]["seed"] == 1
