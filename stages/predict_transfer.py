"""Write predictions for each test-only dataset, using the models trained on its `trained_on` dataset.

A dvc.yaml matrix cannot resolve `trained_on`, so this single stage depends on every model's predictions,
which record the model's digest.
"""

from pipeline.paths import ARTIFACTS

from .orchestration.records.settings import RunListSettings
from .orchestration.runner.stage import Stage
from .shared.prediction import predict_split


def run_stage(stage: Stage) -> None:
    for run in stage.read_settings(RunListSettings).runs:
        output_directory = ARTIFACTS.get_predictions(run["name"], is_transfer=True)
        predict_split(run["answered_by"], run["dataset"], "test", stage.runtime.device, output_directory)
