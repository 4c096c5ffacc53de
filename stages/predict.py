"""Write one model's predictions for the evaluation split of the dataset that it was trained on."""

import shutil

from pipeline.paths import ARTIFACTS, get_run_name

from .orchestration.records.settings import ScoringSettings
from .orchestration.runner.stage import Stage
from .shared.prediction import predict_split


def run_stage(stage: Stage, model: str, dataset: str, seed: str) -> None:
    name, split = get_run_name(model, dataset, seed), stage.read_settings(ScoringSettings).score_on
    output_directory = ARTIFACTS.get_predictions(name)
    predict_split(name, dataset, split, stage.runtime.device, output_directory)
    shutil.copy(ARTIFACTS.get_validation_predictions(name), output_directory)
