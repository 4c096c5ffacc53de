import pytest

from pipeline.postprocessing.config import RerankerSettings
from pipeline.postprocessing.fitting import PostprocessingFitter
from pipeline.postprocessing.predictor import Predictor
from tests.pipeline.graph_answers.helpers import (
    create_boxes,
    create_graph_inputs,
    create_split,
    fit_graph_predictor,
)


@pytest.fixture(scope="session")
def graph_model_directory(build_once, checkpoints, model_factory):
    """An untrained baseline with trained graph answering."""

    def save_model(directory):
        model, rows = model_factory.create_model("baseline"), create_split("train")
        inputs = create_graph_inputs(checkpoints, boxes=create_boxes(rows), step_count=200)
        fitter = PostprocessingFitter(RerankerSettings(), seed=0)
        predictor = fit_graph_predictor(fitter, model, inputs, rows, create_split("validation", cells=[0, 5]))
        predictor.save_pretrained(directory)

    return build_once("graph_model", save_model)


@pytest.fixture(scope="session")
def predictor(graph_model_directory):
    return Predictor.from_pretrained(graph_model_directory)
