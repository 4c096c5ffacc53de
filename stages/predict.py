"""Write one model's predictions for the evaluation split of the dataset that it was trained on."""

import shutil

from pipeline.paths import ARTIFACTS, get_run_name

from .orchestration.runner.stage import Stage
from .shared.prediction import predict_split


def run_stage(stage: Stage, model: str, dataset: str, seed: str) -> None:
    name = get_run_name(model, dataset, seed)
    output_directory = ARTIFACTS.get_predictions(name)
    predict_split(name, dataset, stage.settings["score_on"], stage.runtime.device, output_directory)
    shutil.copy(ARTIFACTS.get_validation_predictions(name), output_directory)
