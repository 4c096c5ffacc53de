"""Models saved by a released version load and reproduce that version's predictions.

fixtures/format_1 was written at commit a879198, from tiny random checkpoints and generated images, with every
optional model component enabled. Never regenerate it with later code.
"""

import shutil

import numpy as np
import pytest
import torch

from pipeline.data.batching.batches import TrainingExamples
from pipeline.data.images.image_io import load_image
from pipeline.inference import VQAPipeline
from pipeline.json_io import read_json
from pipeline.models.concept_alignment.model import ConceptAlignment
from pipeline.models.manifest import CONCEPTS_FILE, FORMAT_VERSION, read_format_version
from pipeline.models.mmcap.collator import tokenize_answers
from pipeline.postprocessing.predictor import Predictor
from pipeline.registry import get_model_class
from pipeline.saliency.concept_attention import compute_concept_maps
from tests.projects import ROOT

FORMAT_1 = ROOT / "tests/fixtures/format_1"
EXPECTED = read_json(FORMAT_1 / "expected.json")
NEW_EXAMPLES = TrainingExamples(
    ["Which organ?", "Is it a CT?"], ["Spleen", "Yes."], ["open", "closed"], ["Organ", "Modality"]
)


@pytest.mark.parametrize("name", ["mmcap", "kg_cmi"])
@pytest.mark.parametrize("is_resaved", [False, True])
def test_format_1_model_gives_same_answers(name, is_resaved, tmp_path):
    if is_resaved:
        Predictor.from_pretrained(FORMAT_1 / name).save_pretrained(tmp_path)
        assert read_format_version(tmp_path) == FORMAT_VERSION
    pipeline = VQAPipeline(tmp_path if is_resaved else FORMAT_1 / name, "cpu")
    for mode, reranker in (("with_opinions", pipeline.predictor.reranker), ("network_alone", None)):
        pipeline.predictor.reranker, expected = reranker, EXPECTED[name][mode]
        answers = pipeline.ask_about(FORMAT_1 / "image.png", list(expected))
        for answer, (text, confidence) in zip(answers, expected.values(), strict=True):
            assert (answer.answer, answer.confidence) == (text, pytest.approx(confidence, abs=1e-3))


@pytest.mark.parametrize("is_resaved", [False, True])
def test_format_1_stage_one_gives_same_concept_maps(is_resaved, tmp_path):
    directory = FORMAT_1 / "stage_one"
    if is_resaved:
        ConceptAlignment.from_pretrained(directory).save_pretrained(tmp_path)
        shutil.copy(directory / CONCEPTS_FILE, tmp_path)
    image = load_image(FORMAT_1 / "image.png")
    concept_maps = compute_concept_maps(tmp_path if is_resaved else directory, image, "A cyst in the liver")
    assert list(concept_maps) == list(EXPECTED["stage_one"])
    np.testing.assert_allclose(list(concept_maps.values()), list(EXPECTED["stage_one"].values()), atol=1e-3)


def load_original_and_extended(name):
    model_class, directory = get_model_class(name), FORMAT_1 / name
    return model_class.from_pretrained(directory), model_class.from_pretrained_for_training(
        directory, NEW_EXAMPLES
    )


def test_format_1_kg_cmi_adds_classes_and_keeps_weights():
    original_model, extended_model = load_original_and_extended("kg_cmi")
    assert extended_model.config.answers == [*original_model.config.answers, "Spleen"]
    state_dict = extended_model.state_dict()
    for name in ("classifier.weight", "classifier.bias"):
        state_dict[name] = state_dict[name][:-1]
    torch.testing.assert_close(state_dict, original_model.state_dict(), rtol=0, atol=0)


def test_format_1_mmcap_adds_tokens_and_keeps_weights():
    original_model, extended_model = load_original_and_extended("mmcap")
    new_token_ids = tokenize_answers(original_model.language_model.tokenizer, NEW_EXAMPLES.answers, 6)
    original_vocabulary = set(original_model.config.vocabulary)
    assert (
        set(extended_model.config.vocabulary)
        == original_vocabulary.union(*new_token_ids)
        != original_vocabulary
    )
    assert extended_model.content_type.predict_labels(NEW_EXAMPLES.questions) == NEW_EXAMPLES.content_types
    state_dicts = extended_model.state_dict(), original_model.state_dict()
    for state_dict in state_dicts:
        del (
            state_dict["answer_type.weight"],
            state_dict["content_type.weight"],
        )  # refitted on the new examples
    torch.testing.assert_close(*state_dicts, rtol=0, atol=0)
