"""Compute the metrics of each test-only dataset from its saved predictions."""

from pipeline.evaluation.evaluate import EvaluationSet, score_predictions
from pipeline.paths import ARTIFACTS

from .orchestration.records.settings import RunListSettings
from .orchestration.runner.stage import Stage


def run_stage(stage: Stage) -> None:
    for run in stage.read_settings(RunListSettings).runs:
        assert run["trained_on"]
        evaluation_set = EvaluationSet.load(ARTIFACTS, run["dataset"], run["trained_on"], "test")
        predictions_directory = ARTIFACTS.get_predictions(run["name"], is_transfer=True)
        score_predictions(
            evaluation_set, predictions_directory, ARTIFACTS.get_scores(run["name"], is_transfer=True)
        )
