"""Stage invalidation: the stages that `dvc repro` reruns after each type of change."""

import json
import re
import shutil

import pytest
import yaml
from PIL import Image

from tests.projects import Project

GRAPH_STAGES = {"link", "build_graph", "embed_graph", "embed_concepts"}
SUMMARY_STAGES = {"predict_transfer", "summarize_validation", "gallery", "report"}
CAPTION_DIRECTORY = "data/small/roco/data/train/radiology"
CODE_EDIT = "EDITED = True\n"


def get_run_stages(*models, dataset="demo"):
    """Return the per-run stage names for `models` on `dataset`, plus SUMMARY_STAGES."""
    names = "finetune", "fit_graph_answers", "postprocess", "predict", "evaluate", "card"
    return {f"{name}@{model}-{dataset}-0" for model in models for name in names} | SUMMARY_STAGES


def get_input_stages(*models):
    return {f"fingerprint_inputs@{model}-demo" for model in models}


def reverse_keys(value):
    return {key: reverse_keys(value[key]) for key in reversed(value)} if isinstance(value, dict) else value


def edit_json(project, path, edit_content):
    content = project.read_json(path)
    edit_content(content)
    (project / path).write_text(json.dumps(content))


@pytest.mark.slow
def test_runtime_or_unused_profile_change_reruns_nothing(stubbed_project):
    assert stubbed_project.repro() == set()
    stubbed_project.override_settings({"runtime": {"workers": 2, "log_every": 3, "processes": 2}})
    stubbed_project.append_text("profiles/paper.yaml", "unused: true\n")
    assert stubbed_project.repro() == set()


def test_split_change_does_not_rebuild_graph_and_revert_is_cached(stubbed_project):
    metrics_file = "artifacts/scores/mmcap-demo-0/README.md"
    original_metrics = stubbed_project.read_json(metrics_file)
    stubbed_project.override_settings({"datasets.demo.split": "by_image"})
    split_stages = {
        "split@demo",
        "audit@demo",
        "retrieve_facts@demo",
        "evaluate_transfer",
        "evaluate_external",
    }
    split_stages |= get_input_stages("mmcap", "kg_cmi")
    assert stubbed_project.repro() == split_stages | get_run_stages("mmcap", "kg_cmi")
    stubbed_project.override_settings({"datasets.demo.split": "official"})
    assert stubbed_project.repro() == set()
    assert stubbed_project.read_json(metrics_file) == original_metrics


def test_model_setting_or_code_change_does_not_rerun_other_model(stubbed_project):
    stubbed_project.override_settings({"mmcap.training.learning_rate": 0.1})
    assert stubbed_project.repro() == get_run_stages("mmcap")
    stubbed_project.append_text("pipeline/models/kg_cmi/cross_mamba.py", CODE_EDIT)
    assert stubbed_project.repro() == get_run_stages("kg_cmi")


@pytest.mark.slow
def test_trainer_comment_reruns_nothing_and_code_reruns_training(stubbed_project):
    stubbed_project.append_text("pipeline/training/trainer.py", "# A comment.\n")
    assert stubbed_project.repro() == set()
    stubbed_project.append_text("pipeline/training/trainer.py", CODE_EDIT)
    assert stubbed_project.repro("finetune") == {
        "pretrain",
        "fingerprint_inputs@mmcap-demo",
        "fingerprint_inputs@kg_cmi-demo",
        "finetune@mmcap-demo-0",
        "finetune@kg_cmi-demo-0",
    }


@pytest.mark.slow
def test_new_model_package_reruns_no_stage_of_other_models(stubbed_project, add_model_package):
    add_model_package(stubbed_project)
    assert stubbed_project.repro() == {"encode_model_images@probe-demo"} | get_input_stages(
        "probe"
    ) | get_run_stages("probe")


@pytest.mark.slow
def test_new_metric_reruns_no_prediction(stubbed_project):
    (stubbed_project / "pipeline/evaluation/metrics/count.py").write_text(
        "def count_rows(rows): return len(rows)"
    )
    stubbed_project.append_text("pipeline/evaluation/metrics/registry.py", "from .count import count_rows\n")
    run_stages = {f"{name}@{model}-demo-0" for name in ("evaluate", "card") for model in ("mmcap", "kg_cmi")}
    assert stubbed_project.repro() == run_stages | {"summarize_validation", "report"}


@pytest.mark.slow
def test_stage_one_change_does_not_retrain_kg_cmi_without_adapter(stubbed_project):
    stubbed_project.override_settings({"kg_cmi.model.adapter_prefix": False})
    stubbed_project.repro("finetune")
    stubbed_project.override_settings({"pretrain.training.steps": 7})
    assert {name for name in stubbed_project.repro("finetune") if "finetune" in name} == {
        "finetune@mmcap-demo-0"
    }


@pytest.mark.slow
def test_min_count_change_does_not_rerun_link(stubbed_project):
    stubbed_project.override_settings({"kg.min_count": 2})
    assert stubbed_project.repro("pretrain") & GRAPH_STAGES == GRAPH_STAGES - {"link"}


@pytest.mark.slow
def test_image_change_does_not_rebuild_graph(stubbed_project):
    Image.new("L", (40, 40), 90).save(stubbed_project / CAPTION_DIRECTORY / "images/DEMO_00001.jpg")
    executed_stages = stubbed_project.repro("pretrain", "organ_graph")
    assert "pretrain" in executed_stages
    assert not executed_stages & (GRAPH_STAGES | {"organ_graph@demo"})


def test_caption_or_terminology_change_rebuilds_graph(stubbed_project):
    stubbed_project.append_text(f"{CAPTION_DIRECTORY}/captions.txt", "DEMO_99999\t A new cyst.\n")
    assert stubbed_project.repro("embed_graph", "embed_concepts") >= GRAPH_STAGES
    names_file = next((stubbed_project / "data/small/umls").rglob("MRCONSO.RRF"))
    names_file.write_text(names_file.read_text().replace("computed tomography", "computer tomography"))
    assert stubbed_project.repro("embed_graph", "embed_concepts") >= GRAPH_STAGES | {"read_terminology"}


@pytest.mark.slow
def test_moved_data_directory_reruns_only_readers(stubbed_project, tmp_path):
    data_directory = shutil.move(stubbed_project / "data/small", tmp_path / "moved")
    params_file = stubbed_project / "params.yaml"
    params_file.write_text(params_file.read_text().replace("data/small", str(data_directory)))
    readers = {"read_terminology", "read_captions@demo", "read_questions@demo", "organ_graph@demo"}
    assert stubbed_project.repro() == readers | {"report"}


@pytest.mark.slow
def test_second_dataset_reruns_no_existing_training(stubbed_project):
    with stubbed_project.edit_yaml() as params:
        params["datasets"]["second"] = params["datasets"]["demo"] | {"split": "by_image"}
    executed_stages = stubbed_project.repro()
    assert executed_stages >= get_run_stages("mmcap", "kg_cmi", dataset="second")
    existing_stages = {"pretrain", "encode_images@demo", "encode_caption_images@demo"} | GRAPH_STAGES
    existing_stages |= {
        f"{name}@{model}-demo-0" for name in ("finetune", "predict") for model in ("mmcap", "kg_cmi")
    }
    assert not executed_stages & existing_stages


@pytest.mark.slow
def test_clone_reruns_nothing_after_pull(stubbed_project, tmp_path):
    stubbed_project.run("dvc", "remote", "add", "--default", "store", tmp_path / "remote")
    stubbed_project.commit()
    stubbed_project.run("dvc", "push")
    stubbed_project.run("git", "clone", "--quiet", ".", tmp_path / "clone")
    cloned_project = Project(tmp_path / "clone")
    cloned_project.run("dvc", "pull")
    assert cloned_project.repro("--allow-missing") == set()
    assert "data/small/umls is missing" in cloned_project.run("dvc", "repro")
    log = cloned_project.run(
        "dvc", "repro", "--force", "--single-item", "read_terminology", expect_failure=True
    )
    assert "data/small/umls" in log
    cloned_project.run("dvc", "checkout")
    shutil.copytree(stubbed_project / "data/small", cloned_project / "data/small")
    assert cloned_project.repro() == set()


def test_edits_that_decide_no_network_train_nothing(stubbed_project, checkpoints):
    """The edits are made together, since one run in which nothing trains clears all of them."""
    project, slake = stubbed_project, "data/small/slake"
    project.override_settings({"mmcap.model.graph_answers": {"text_encoder": {"checkpoint": "local/bert"}}})
    shutil.copytree(checkpoints, project / "local")
    assert not {name for name in project.repro() if name.startswith(("pretrain", "finetune"))}

    triples_file = project / slake / "KG/en_disease.csv"
    triples_file.write_text(triples_file.read_text().replace("drainage", "aspiration"))
    triples_file.rename(triples_file.with_name("en_diseases.csv"))  # the `source` of its triples
    edit_json(project, f"{slake}/test.json", lambda rows: rows[0].update(answer="Edited"))
    test_image = project.read_json(f"{slake}/test.json")[0]["img_name"]
    Image.new("L", (40, 40), 90).save(project / slake / "imgs" / test_image)
    for path in (
        "pipeline/graph_answers/answerer.py",
        "pipeline/postprocessing/calibration.py",
        "pipeline/data/tables/csv_parsing.py",
        "pipeline/paths.py",
        "stages/orchestration/runner/stage.py",
    ):
        project.append_text(path, CODE_EDIT)
    for name in ("vit", "gpt2", "bert", "t5"):
        shutil.copytree(checkpoints / name, project / f"moved/{name}_renamed")
    for file in (project / "params.yaml", project / "profiles/tiny.yaml"):
        text = re.sub(rf"{re.escape(str(checkpoints))}/(\w+)", r"moved/\1_renamed", file.read_text())
        file.write_text(yaml.safe_dump(reverse_keys(yaml.safe_load(text)), sort_keys=False))

    executed_stages = project.repro()
    assert {"triples@demo", "fit_graph_answers@mmcap-demo-0", "predict@kg_cmi-demo-0"} <= executed_stages
    assert not {name for name in executed_stages if name.startswith(("pretrain", "finetune", "embed"))}


@pytest.mark.slow
def test_validation_answer_or_organ_graph_edit_retrains_models_that_use_it(stubbed_project):
    def list_trained_runs():
        return {name for name in stubbed_project.repro("finetune") if name.startswith("finetune")}

    stubbed_project.append_text("data/small/slake/KG/en_disease.csv", "Gout#location#Foot\n")
    assert list_trained_runs() == {"finetune@kg_cmi-demo-0"}
    edit_json(stubbed_project, "data/small/slake/validate.json", lambda rows: rows[0].update(answer="Edited"))
    assert list_trained_runs() == {"finetune@mmcap-demo-0", "finetune@kg_cmi-demo-0"}


@pytest.mark.slow
def test_ner_model_change_reruns_link(stubbed_project):
    (stubbed_project / "ner").mkdir()
    stubbed_project.override_settings({"link.ner_model": "ner"})
    for weights in ("first", "second"):
        (stubbed_project / "ner/model").write_text(weights)
        assert stubbed_project.repro("link") == {"link"}


@pytest.mark.slow
def test_dvc_experiment_overrides_profile_setting(stubbed_project):
    stubbed_project.commit()
    log = stubbed_project.run("dvc", "exp", "run", "-S", "profiles/tiny.yaml:mmcap.training.steps=7")
    assert "Running stage 'finetune@mmcap-demo-0'" in log
    assert "Running stage 'pretrain'" not in log


@pytest.mark.slow
def test_breakdown_or_external_predictions_change_reruns_no_model(stubbed_project):
    (stubbed_project / "answers.csv").write_text("id,prediction\n")
    system = {"dataset": "demo", "predictions": "answers.csv"}
    stubbed_project.override_settings({"datasets.demo.breakdown": ["modality"], "external.vlm": system})
    scoring_stages = {
        "read_scoring",
        "audit",
        "evaluate",
        "evaluate_transfer",
        "card",
        "summarize_validation",
    }
    external_stages = {"evaluate_external", "report"}
    assert {name.partition("@")[0] for name in stubbed_project.repro()} == scoring_stages | external_stages
    stubbed_project.append_text("answers.csv", "1,yes\n")
    assert stubbed_project.repro() == external_stages
