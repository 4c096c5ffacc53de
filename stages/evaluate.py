"""Compute one run's metrics from its saved predictions."""

from pipeline.evaluation.evaluate import EvaluationSet, score_predictions
from pipeline.paths import ARTIFACTS, get_run_name

from .orchestration.runner.stage import Stage


def run_stage(stage: Stage, model: str, dataset: str, seed: str) -> None:
    name = get_run_name(model, dataset, seed)
    evaluation_set = EvaluationSet.load(ARTIFACTS, dataset, dataset, stage.settings["score_on"])
    score_predictions(evaluation_set, ARTIFACTS.get_predictions(name), ARTIFACTS.get_scores(name))
