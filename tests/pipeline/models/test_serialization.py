import shutil

import pytest
import torch

from pipeline.data.batching.batches import TrainingExamples
from pipeline.errors import InputError
from pipeline.json_io import read_json, write_json
from pipeline.models.manifest import FORMAT_VERSION
from pipeline.postprocessing.predictor import Predictor
from tests.model_factory import create_question_samples
from tests.pipeline.models.helpers import create_predictor


@pytest.mark.parametrize("name", ["baseline", "kg_cmi"])
def test_new_answers_preserve_logits_of_known_answers(model_factory, name, tmp_path):
    model = model_factory.create_model(name)
    model.save_pretrained(tmp_path)
    examples = TrainingExamples(["Organ?", "CT?"], ["Spleen", "yes."], ["open", "closed"], [None, None])
    extended_model = type(model).from_pretrained_for_training(tmp_path, examples).eval()
    assert extended_model.config.answers[4:] == ["Spleen"]
    batch = model.create_collator()(create_question_samples())
    torch.testing.assert_close(extended_model.compute_logits(batch)[:, :4], model.compute_logits(batch))


def test_corrupt_or_newer_directory_is_rejected(model_factory, tmp_path):
    create_predictor(model_factory.create_model("mmcap")).save_pretrained(tmp_path)
    weights_file, config_file = tmp_path / "model.safetensors", tmp_path / "config.json"
    weights_file.write_bytes(weights_file.read_bytes()[:-100])
    with pytest.raises(InputError, match=r"model\.safetensors.*Copy the whole"):
        Predictor.from_pretrained(tmp_path)
    shutil.rmtree(tmp_path / "backbones/vision")
    with pytest.raises(InputError, match="vision: missing"):
        Predictor.from_pretrained(tmp_path)
    write_json(config_file, read_json(config_file) | {"color": "red"})
    with pytest.raises(InputError, match=r"config\.json: color: .*train it again"):
        Predictor.from_pretrained(tmp_path)
    write_json(config_file, read_json(config_file) | {"format_version": FORMAT_VERSION + 1})
    with pytest.raises(InputError, match=f"version {FORMAT_VERSION + 1} is newer"):
        Predictor.from_pretrained(tmp_path)
