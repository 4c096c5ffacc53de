"""Render example predictions and heatmaps for the report: the first seed of each model and public dataset.

A cross-validated run is represented by its first fold.
"""

from pipeline.inference import VQAPipeline
from pipeline.paths import ARTIFACTS
from pipeline.reporting.gallery import render_gallery

from .orchestration.records.settings import RunListSettings
from .orchestration.runner.stage import Stage
from .shared.images import read_located_images


def run_stage(stage: Stage) -> None:
    for run in stage.read_settings(RunListSettings).runs:
        fold = 0 if run["folds"] else None
        render_gallery(
            VQAPipeline(ARTIFACTS.get_fitted_model(run["answered_by"], fold), stage.runtime.device),
            ARTIFACTS.get_predictions(run["name"], is_transfer=bool(run["trained_on"]), fold=fold),
            read_located_images("questions", run["dataset"]),
            ARTIFACTS.get_gallery(run["name"]),
        )
