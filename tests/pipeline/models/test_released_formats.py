"""Models saved by a released version load and reproduce that version's predictions.

fixtures/format_1 was written at commit a879198 and fixtures/format_2 at dd3a98f, from tiny random checkpoints
and generated images. Never regenerate them with later code. Format 1 has every optional model component. In
format 2, each model has graph answering, calibration and an out-of-distribution detector, and `kg_cmi` also
has the reranker.
"""

import shutil

import numpy as np
import pytest
import torch

from pipeline.data.batching.batches import TrainingExamples
from pipeline.data.images.image_io import load_image
from pipeline.graph_answers.config import GateState
from pipeline.inference import VQAPipeline
from pipeline.json_io import read_json
from pipeline.models.concept_alignment.model import ConceptAlignment
from pipeline.models.manifest import CONCEPTS_FILE, FORMAT_VERSION, read_format_version
from pipeline.models.mmcap.collator import tokenize_answers
from pipeline.postprocessing.predictor import Predictor
from pipeline.registry import get_model_class
from pipeline.saliency.concept_attention import compute_concept_maps
from tests.projects import ROOT

FIXTURES = {version: ROOT / f"tests/fixtures/format_{version}" for version in (1, 2)}
EXPECTED = {version: read_json(directory / "expected.json") for version, directory in FIXTURES.items()}
FORMAT_2_NAMES = ["baseline", "mmcap", "kg_cmi"]
MODELS = [(1, "mmcap"), (1, "kg_cmi"), *((2, name) for name in FORMAT_2_NAMES)]
CONFIDENCE_TOLERANCES = {1: 1e-3, 2: 1e-4}  # the calibration of the format-2 models has a small slope
NEW_EXAMPLES = TrainingExamples(
    ["Which organ?", "Is it a CT?"], ["Spleen", "Yes."], ["open", "closed"], ["Organ", "Modality"]
)


@pytest.fixture(params=["original", "resaved"])
def load_pipeline(request, tmp_path):
    """Return a function that loads a released model, either directly or after saving it again."""

    def load_pipeline(version, name):
        directory = FIXTURES[version] / name
        assert read_format_version(directory) == version
        if request.param == "original":
            return VQAPipeline(directory, "cpu")
        Predictor.from_pretrained(directory).save_pretrained(tmp_path)
        assert read_format_version(tmp_path) == FORMAT_VERSION
        return VQAPipeline(tmp_path, "cpu")

    return load_pipeline


def assert_same_answers(pipeline, version, expected, image_name="image.png"):
    """Compare each question's answer, confidence and, if they were recorded, network answer and facts."""
    image, tolerance = FIXTURES[version] / image_name, CONFIDENCE_TOLERANCES[version]
    for answer, record in zip(pipeline.ask_about(image, list(expected)), expected.values(), strict=True):
        actual = [answer.answer, answer.confidence, answer.network_answer, list(map(list, answer.facts))]
        text, confidence, *other_fields = record
        assert actual[: len(record)] == [text, pytest.approx(confidence, abs=tolerance), *other_fields]


@pytest.mark.parametrize(("version", "name"), MODELS)
def test_model_gives_same_answers(load_pipeline, version, name):
    pipeline, expected = load_pipeline(version, name), EXPECTED[version][name]
    assert bool(pipeline.predictor.reranker) == ("with_opinions" in expected)
    if pipeline.predictor.reranker:
        assert_same_answers(pipeline, version, expected["with_opinions"])
        pipeline.predictor.reranker = None
    assert_same_answers(pipeline, version, expected["network_alone"])


@pytest.mark.parametrize("name", FORMAT_2_NAMES)
def test_out_of_distribution_image_gets_no_confidence(load_pipeline, name):
    expected = EXPECTED[2][name]["out_of_distribution"]
    assert_same_answers(load_pipeline(2, name), 2, expected, "noise.png")


@pytest.mark.parametrize("name", FORMAT_2_NAMES)
@pytest.mark.parametrize("route", ["named_entity", "image_route"])
def test_graph_gives_same_answers_and_facts(load_pipeline, name, route):
    """The confidence is now the parser's or the gate's, so it differs from the recorded one."""
    expected = EXPECTED[2][name][route]
    pipeline, image = load_pipeline(2, name), FIXTURES[2] / "image.png"
    if route == "image_route":  # the tiny grounder is right, but too uncertain for the default threshold
        assert all(answer.abstained for answer in pipeline.ask_about(image, list(expected)))
        answerer = pipeline.predictor.graph_answerer
        answerer.state = answerer.state.model_copy(update={"gate": GateState(threshold=0.05)})
    answers = pipeline.ask_about(image, list(expected))
    for answer, (text, _, *other_fields) in zip(answers, expected.values(), strict=True):
        assert [answer.answer, answer.network_answer, list(map(list, answer.facts))] == [text, *other_fields]
        assert answer.query and answer.confidence


@pytest.mark.parametrize("version", FIXTURES)
@pytest.mark.parametrize("is_resaved", [False, True])
def test_stage_one_gives_same_concept_maps(version, is_resaved, tmp_path):
    directory, expected = FIXTURES[version] / "stage_one", EXPECTED[version]["stage_one"]
    if is_resaved:
        ConceptAlignment.from_pretrained(directory).save_pretrained(tmp_path)
        shutil.copy(directory / CONCEPTS_FILE, tmp_path)
    image = load_image(FIXTURES[version] / "image.png")
    concept_maps = compute_concept_maps(tmp_path if is_resaved else directory, image, "A cyst in the liver")
    assert list(concept_maps) == list(expected)
    np.testing.assert_allclose(list(concept_maps.values()), list(expected.values()), atol=1e-3)


def load_original_and_extended(version, name):
    """Return the saved model, and the model that `start_from` creates from it for NEW_EXAMPLES."""
    model_class, directory = get_model_class(name), FIXTURES[version] / name
    return model_class.from_pretrained(directory), model_class.from_pretrained_for_training(
        directory, NEW_EXAMPLES
    )


@pytest.mark.parametrize(("version", "name"), [(1, "kg_cmi"), (2, "kg_cmi"), (2, "baseline")])
def test_start_from_classifier_adds_classes_and_keeps_weights(version, name):
    original_model, extended_model = load_original_and_extended(version, name)
    assert extended_model.config.answers == [*original_model.config.answers, "Spleen"]
    state_dict = extended_model.state_dict()
    for tensor_name in ("classifier.weight", "classifier.bias"):
        state_dict[tensor_name] = state_dict[tensor_name][:-1]
    torch.testing.assert_close(state_dict, original_model.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("version", FIXTURES)
def test_start_from_mmcap_adds_tokens_and_keeps_weights(version):
    original_model, extended_model = load_original_and_extended(version, "mmcap")
    new_token_ids = tokenize_answers(original_model.language_model.tokenizer, NEW_EXAMPLES.answers, 6)
    original_vocabulary = set(original_model.config.vocabulary)
    if version == 1:
        expected_vocabulary = original_vocabulary.union(*new_token_ids)
        assert set(extended_model.config.vocabulary) == expected_vocabulary != original_vocabulary
    else:  # saved without `answer_vocabulary`, so the model can already generate every token
        assert extended_model.config.vocabulary == original_model.config.vocabulary == []
    assert extended_model.content_type.predict_labels(NEW_EXAMPLES.questions) == NEW_EXAMPLES.content_types
    state_dicts = extended_model.state_dict(), original_model.state_dict()
    for state_dict in state_dicts:
        del (
            state_dict["answer_type.weight"],
            state_dict["content_type.weight"],
        )  # refitted on the new examples
    torch.testing.assert_close(*state_dicts, rtol=0, atol=0)
