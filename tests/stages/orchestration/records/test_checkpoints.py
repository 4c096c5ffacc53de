import shutil
from unittest.mock import Mock, patch

import pytest

from pipeline.errors import InputError
from pipeline.models.config import VQAConfig
from pipeline.modules.backbone_config import PINNED_DIRECTORIES, BackboneConfig
from pipeline.modules.backbones import build_network_config
from stages.orchestration.records import checkpoints
from stages.orchestration.runner.stage import Stage


def test_cached_snapshot_is_verified_once_for_each_listing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(checkpoints.hub_constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(checkpoints, "get_snapshot", get_snapshot := Mock(wraps=checkpoints.get_snapshot))
    repository = tmp_path / "models--lab--encoder"
    (repository / "refs").mkdir(parents=True)
    for call_count, revision in enumerate(["a" * 40, "b" * 40], 1):
        (snapshot := repository / "snapshots" / revision).mkdir(parents=True)
        for name in ("config.json", "model.safetensors"):
            (snapshot / name).write_text("{}")
        (repository / "refs/main").write_text(revision)
        assert [checkpoints.fetch_checkpoint("lab/encoder") for _ in range(2)] == [
            checkpoints.Pin("lab/encoder", revision, str(snapshot))
        ] * 2
        assert get_snapshot.call_count == call_count


def test_hub_checkpoint_stays_at_recorded_revision(
    stubbed_project, run_check, tmp_path, monkeypatch, request
):
    monkeypatch.setattr(checkpoints.hub_constants, "HF_HUB_CACHE", str(tmp_path))
    repository = tmp_path / "models--lab--encoder"
    (repository / "refs").mkdir(parents=True)
    for revision, name in (("a" * 40, "bert"), ("b" * 40, "gpt2")):
        shutil.copytree(request.getfixturevalue("checkpoints") / name, repository / "snapshots" / revision)
        (repository / "refs/main").write_text(revision)
        run_check({"kg_cmi.model.text_encoder.checkpoint": "lab/encoder"})
        assert stubbed_project.read_json("checkpoints.lock") == {"lab/encoder": "a" * 40}
        with patch.dict(PINNED_DIRECTORIES):
            Stage("finetune", ["kg_cmi", "demo", "0"])
            assert build_network_config(BackboneConfig(checkpoint="lab/encoder")).model_type == "bert"


def test_checkpoint_setting_of_custom_model_is_an_ordinary_backbone(tmp_path, monkeypatch):
    class CustomConfig(VQAConfig, frozen=True):
        checkpoint: str = "lab/encoder"
        decoder: BackboneConfig = BackboneConfig(checkpoint="lab/decoder")

    monkeypatch.chdir(tmp_path)
    backbones = dict(checkpoints._find_backbones(CustomConfig(), "baseline.model"))
    assert list(backbones) == ["baseline.model", "baseline.model.decoder"]
    with pytest.raises(InputError, match="lab/encoder"):
        checkpoints.validate_backbone("baseline.model", CustomConfig(), tmp_path, "fingerprint")
