"""Fitting graph answering together with the other postprocessing."""

import pytest

from pipeline import load
from pipeline.errors import InputError
from pipeline.graph_answers.config import GateState
from pipeline.postprocessing.config import RerankerSettings
from pipeline.postprocessing.fitting import PostprocessingFitter
from pipeline.postprocessing.predictor import Predictor, predict_rows
from tests.model_factory import create_pixels
from tests.pipeline.graph_answers.helpers import (
    SyntheticCache,
    create_boxes,
    create_graph_inputs,
    create_split,
    fit_graph_predictor,
    get_triple,
)

CACHES = {"vision": SyntheticCache()}
TRAIN_ROWS, VALIDATION_ROWS = create_split("train", cells=[0, 5]), create_split("validation", cells=[5])


@pytest.fixture
def fit_predictor(checkpoints, model_factory):
    """Return a function that fits a new model's postprocessing. Its calls share one fitter."""
    fitter = PostprocessingFitter(RerankerSettings(), seed=0)

    def fit_new_model(train_rows, validation_rows, name="baseline", device="cpu", has_boxes=True):
        boxes = create_boxes(TRAIN_ROWS if has_boxes else TRAIN_ROWS.clear())
        inputs = create_graph_inputs(checkpoints, boxes=boxes, step_count=30)
        model = model_factory.create_model(name).to(device)
        return fit_graph_predictor(fitter, model, inputs, train_rows, validation_rows)

    return fit_new_model


def test_saved_model_has_same_answers_and_no_local_path(fit_predictor, checkpoints, tmp_path):
    predictor = fit_predictor(TRAIN_ROWS, VALIDATION_ROWS, "mmcap")
    predictor.save_pretrained(tmp_path)
    expected = predict_rows(predictor, CACHES, VALIDATION_ROWS)
    answers = predict_rows(Predictor.from_pretrained(tmp_path), CACHES, VALIDATION_ROWS)
    assert any(answer.facts for answer in expected)
    assert [answer.to_dict() for answer in answers] == [answer.to_dict() for answer in expected]
    assert not any(bytes(checkpoints) in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())


def test_refit_keeps_gate_fitted_on_validation_rows(fit_predictor):
    predictor = fit_predictor(TRAIN_ROWS, VALIDATION_ROWS)
    refitted_predictor = fit_predictor(VALIDATION_ROWS, None)
    assert refitted_predictor.graph_answerer.state.gate == predictor.graph_answerer.state.gate != GateState()


def test_fitting_runs_on_cuda(fit_predictor, cuda_device):
    predictor = fit_predictor(TRAIN_ROWS, VALIDATION_ROWS, device=cuda_device)
    assert predictor.graph_answerer.device == cuda_device
    assert any(answer.facts for answer in predict_rows(predictor, CACHES, VALIDATION_ROWS))


def test_model_without_concepts_cites_facts_but_has_no_map(fit_predictor, tmp_path):
    rows = TRAIN_ROWS.filter(answer="drainage")
    fit_predictor(rows, VALIDATION_ROWS, has_boxes=False).save_pretrained(tmp_path)
    pipeline, image = load(tmp_path), create_pixels(1)[0, 0].numpy()
    explanation = pipeline.explain(image, "What is the symptom of gout?")
    assert explanation.answer.facts == (get_triple("Gout", "symptom"),)
    assert explanation.entity_map is None
    with pytest.raises(InputError, match="cannot locate"):
        pipeline.locate(image, "Gout")
