"""Compute one run's metrics from its saved predictions."""

from pipeline.evaluation.evaluate import EvaluationSet, score_predictions
from pipeline.paths import ARTIFACTS, get_run_name

from .orchestration.records.settings import ScoringSettings
from .orchestration.runner.stage import Stage


def run_stage(stage: Stage, model: str, dataset: str, seed: str) -> None:
    name, split = get_run_name(model, dataset, seed), stage.read_settings(ScoringSettings).score_on
    evaluation_set = EvaluationSet.load(ARTIFACTS, dataset, dataset, split)
    score_predictions(evaluation_set, ARTIFACTS.get_predictions(name), ARTIFACTS.get_scores(name))
