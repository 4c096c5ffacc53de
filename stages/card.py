"""Assemble one run's directory under artifacts/models/: the model, and its card with the scores."""

import shutil

from pipeline.json_io import read_json
from pipeline.paths import ARTIFACTS, CARD_FILE, NOTE_FILE, get_fold_name, get_run_name
from pipeline.reporting.card import render_model_card
from pipeline.reporting.runs import Run

from .orchestration.records.settings import CardSettings
from .orchestration.runner.stage import Stage


def run_stage(stage: Stage, model: str, dataset: str, seed: str) -> None:
    name = get_run_name(model, dataset, seed)
    run, directory = Run.load(ARTIFACTS.get_scores(name)), ARTIFACTS.get_model(name)
    if run.fold_count:
        (directory / NOTE_FILE).write_text(
            f"`{dataset}` is cross-validated, so each fold has its own. Use one of "
            f"{ARTIFACTS.get_fitted_model(name, fold=0)} to {get_fold_name(run.fold_count - 1)}.\n"
        )
    else:
        shutil.copytree(ARTIFACTS.get_fitted_model(name), directory, dirs_exist_ok=True)
    audit, sources = (
        read_json(ARTIFACTS.get_audit_summary(dataset)),
        stage.read_settings(CardSettings).sources,
    )
    (directory / CARD_FILE).write_text(render_model_card(run, audit, sources), encoding="utf-8")
