"""Write the model card to one model's directory."""

from pipeline.json_io import read_json
from pipeline.paths import ARTIFACTS, get_run_name
from pipeline.reporting.card import render_model_card
from pipeline.reporting.runs import Run

from .orchestration.runner.stage import Stage


def run_stage(stage: Stage, model: str, dataset: str, seed: str) -> None:
    name, audit = get_run_name(model, dataset, seed), read_json(ARTIFACTS.get_audit_summary(dataset))
    card = render_model_card(Run.load(ARTIFACTS.get_scores(name)), audit, stage.settings["sources"])
    ARTIFACTS.get_model_card(name).write_text(card, encoding="utf-8")
