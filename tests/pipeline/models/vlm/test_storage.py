"""A saved vision-language model holds what was trained, and finds its base model again."""

import json
import shutil

import pytest
import torch
from huggingface_hub import constants as hub_constants
from safetensors.torch import load_file

from pipeline.errors import InputError
from pipeline.models.vlm.model import VLM
from tests.model_factory import EXAMPLES, create_question_samples
from tests.pipeline.models.helpers import compute_log_probs
from tests.tiny_vlms import write_vlm

REVISION = "a" * 40


@pytest.fixture
def base_directory(checkpoints, tmp_path):
    return shutil.copytree(checkpoints / "smolvlm", tmp_path / "base")


def assert_same_log_probs(directory, model):
    samples = create_question_samples()
    actual = compute_log_probs(VLM.from_pretrained(directory), samples)
    assert torch.equal(actual, compute_log_probs(model, samples))


def test_saved_tensors_are_the_trainable_ones(model_factory, tmp_path):
    model = model_factory.create_model("vlm")
    model.save_pretrained(tmp_path)
    trainable_names = {name for name, parameter in model.named_parameters() if parameter.requires_grad}
    assert load_file(tmp_path / "model.safetensors").keys() == model.state_dict().keys() == trainable_names
    assert sorted(path.name for path in tmp_path.iterdir()) == ["config.json", "model.safetensors"]
    model.load_state_dict(model.state_dict())
    with pytest.raises(RuntimeError, match=r"projector\.weight"):
        model.load_state_dict({})


def test_hub_checkpoint_is_loaded_at_its_revision(model_factory, base_directory, tmp_path, monkeypatch):
    monkeypatch.setattr(hub_constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(hub_constants, "HF_HUB_OFFLINE", True)
    repository = tmp_path / "hub/models--owner--tiny"
    shutil.move(base_directory, repository / "snapshots" / REVISION)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(REVISION)
    model = model_factory.create_model("vlm", checkpoint="owner/tiny")
    model.save_pretrained(tmp_path / "model")
    config = json.loads((tmp_path / "model/config.json").read_text())
    assert (config["checkpoint"], config["revision"]) == ("owner/tiny", REVISION)

    write_vlm(repository / "snapshots" / ("b" * 40), "gemma3", EXAMPLES.questions)
    (repository / "refs/main").write_text("b" * 40)
    assert_same_log_probs(tmp_path / "model", model)


def test_moved_or_changed_local_checkpoint_is_reported(model_factory, base_directory, tmp_path):
    model, directory = model_factory.create_model("vlm", checkpoint=str(base_directory)), tmp_path / "model"
    model.save_pretrained(directory)
    assert str(tmp_path) not in (directory / "config.json").read_text()
    base_directory.rename(tmp_path / "moved")
    with pytest.raises(InputError, match=f"Copy or link .* to {directory / 'base_model'}"):
        VLM.from_pretrained(directory)
    write_vlm(base_directory, "gemma3", EXAMPLES.questions)
    with pytest.raises(InputError, match="does not hold the weights of the base model"):
        VLM.from_pretrained(directory)
    (directory / "base_model").symlink_to(tmp_path / "moved")
    assert_same_log_probs(directory, model)


def test_size_must_be_a_multiple_of_an_image_token(model_factory):
    with pytest.raises(InputError, match="size is 40, but one image token covers 16 pixels"):
        model_factory.create_model("vlm", size=40)
