"""The `check` stage fails on an invalid setting, and reports the file, the key and the correction."""

import shutil
import sys

import pytest

from pipeline.errors import InputError
from tests.projects import ROOT, parse_executed_stages


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("kg.min_cuont", 3, "params.yaml: kg.min_cuont: unknown key. Did you mean min_count?"),
        (
            "datasets.demo.split",
            "offical",
            'params.yaml: datasets.demo.split: unknown split "offical". Choose',
        ),
        ("datasets.demo.path", "missing", "params.yaml: datasets.demo: missing"),
        ("terminology.path", "missing", "params.yaml: terminology: missing"),
        ("profile", "laptop", 'unknown profile "laptop". Choose cpu, demo, paper, tiny.'),
        ("seeds", [0, 0], "params.yaml: seeds: a value is listed twice"),
        ("models", ["mmcpa"], "params.yaml: models.0: unknown model 'mmcpa'. Choose from baseline, kg_cmi"),
        ("mmcap", None, "tiny.yaml: mmcap: missing, and required by `models`"),
        ("datasets.a;b", {"format": "slake", "path": "x"}, "only letters, digits"),
        ("runtime.processes", 3, "batch_size (4) must be a multiple of the processes (3)"),
        ("start_from.stage_one", "stages", "start_from.stage_one: stages: not a kgvqa model directory"),
        ("start_from.stage_one", "artifacts/stage_one", "Copy it out of artifacts/ first"),
        ("mmcap.training.epoch", 1, "tiny.yaml: mmcap.training.epoch: unknown key. Did you mean epochs?"),
        ("kg_cmi.training.parts.text", {}, "unknown part text"),
        ("baseline.training.rewordings", True, "rewordings tunes the text encoder, which is frozen"),
        ("kg_cmi.training.augment", True, "augment needs pixels"),
        (
            "link.ner_model",
            "en_core_sci_absent",
            "tiny.yaml: link.ner_model: en_core_sci_absent is not installed",
        ),
        ("vision.checkpoint", "stages", "tiny.yaml: vision.checkpoint: stages has no config.json"),
        ("vision.taps", [3], "has no block 3. Remove it from taps"),
        ("kg_cmi.model.text_encoder.layers", 3, "layers is 3, but it has 2 transformer blocks"),
        ("kg_cmi.model.answer_decoder.mlp", 8, "mlp is only for GPT-2"),
        ("pretrain.model.language_model.mlp", 999, "mlp is 999, but its MLPs have 128 units"),
        ("runtime.device", "gpu", "runtime.device: got 'gpu'. Choose auto, cpu, cuda"),
        ("runtime.device", "cuda:64", "runtime.device: device is cuda:64, but the number of visible"),
        ("runtime", {"device": "cuda:1", "processes": 2}, "allows only one process"),
    ],
)
def test_invalid_setting_is_named_in_error(run_check, key, value, message):
    with pytest.raises(InputError) as error:
        run_check({key: value})
    assert message in str(error.value)


def test_invalid_checkpoints_are_reported_together(stubbed_project, run_check, checkpoints):
    shutil.copytree(checkpoints / "gpt2", stubbed_project / "truncated")
    (stubbed_project / "truncated/tokenizer.json").write_text("{")
    overrides = {
        "pretrain.model.language_model.checkpoint": "truncated",
        "kg_cmi.model.answer_decoder.checkpoint": str(checkpoints / "bert"),
    }
    with pytest.raises(InputError, match=r"truncated does not load as language_model .*\n.*answer_decoder"):
        run_check(overrides)


def test_missing_scispacy_error_matches_makefile_command(run_check, monkeypatch):
    monkeypatch.setitem(sys.modules, "scispacy", None)
    with pytest.raises(InputError) as error:
        run_check()
    arguments = str(error.value).partition("Run: pip install ")[2]
    assert f"$(PIP) {arguments}\n" in (ROOT / "Makefile").read_text()


@pytest.mark.parametrize(
    ("model_kind", "directory"),
    [("stage_one", "stage_one"), ("kg_cmi", "models/kg_cmi-demo-0"), ("baseline", "models/baseline-demo-0")],
)
def test_start_from_rejects_other_image_features(
    run_check, completed_project, checkpoints, tmp_path, model_kind, directory
):
    run_check({f"start_from.{model_kind}": str(completed_project / "artifacts" / directory)})
    other_checkpoint = shutil.copytree(checkpoints / "vit", tmp_path / "other/vit")
    run_check({"vision.checkpoint": str(other_checkpoint)})  # a moved checkpoint is the same one
    (other_checkpoint / "preprocessor_config.json").write_text('{"image_mean": [0, 0, 0]}')
    for checkpoint, image_size in ((other_checkpoint, 32), (checkpoints / "vit", 48)):
        with pytest.raises(
            InputError, match=rf"start_from\.{model_kind}: .* was trained on other image features"
        ):
            run_check({"vision.checkpoint": str(checkpoint), "vision.size": image_size})


@pytest.mark.parametrize(
    ("should_refit", "score_on", "train_fraction", "expected_refit"),
    [
        (True, "validation", 1, False),
        (True, "test", 0.5, False),
        (True, "test", 1, True),
        (False, "test", 1, False),
    ],
)
def test_refit_is_disabled_for_validation_scores_and_partial_data(
    stubbed_project, run_check, should_refit, score_on, train_fraction, expected_refit
):
    overrides = {"score_on": score_on, "datasets.demo.train_fraction": train_fraction}
    run_check(overrides | {"mmcap.training.by_format.slake.refit": should_refit})
    record = stubbed_project.read_json("artifacts/checks/finetune/mmcap-demo-0.json")
    assert record["settings"]["training"]["refit"] == expected_refit


def test_check_deletes_stale_records_but_no_user_file(stubbed_project, run_check):
    user_files = {
        "splits/my_test_images.txt": "1.jpg",
        "splits/my_lists/split.json": "{}",
        "captions/text/my_notes.parquet": "",
        "questions/images/my_notes.parquet": "",
        "models/my_model/config.json": "{}",
        "checks/my_notes.json": "[]",
        "checks/finetune/my_notes.json": "not JSON",
    }
    for name, text in user_files.items():
        (stubbed_project / "artifacts" / name).parent.mkdir(exist_ok=True)
        (stubbed_project / "artifacts" / name).write_text(text)
    with stubbed_project.edit_yaml() as params:
        for section in ("captions", "datasets"):
            params[section] = {"renamed": params[section]["demo"]}
    run_check()
    assert {name: (stubbed_project / "artifacts" / name).read_text() for name in user_files} == user_files
    assert not list((stubbed_project / "artifacts/checks").rglob("*demo*"))
    assert not (stubbed_project / "artifacts/captions/text/demo").exists()


def test_dvc_repro_stops_at_check(stubbed_project):
    stubbed_project.override_settings({"scor_on": "test", "kg.min_count": 2})
    log = stubbed_project.run("dvc", "repro", expect_failure=True)
    assert "Did you mean score_on?" in log
    assert parse_executed_stages(log) == set()
