"""Export the configured runs' anonymized scores to reports/, write the HTML report, and print the scores."""

import shutil
from pathlib import Path

from pipeline.evaluation.export import export_scores, is_private_run
from pipeline.paths import ARTIFACTS, REPORTS_DIRECTORY, get_external_run_name
from pipeline.reporting.page import write_report
from pipeline.reporting.runs import Run

from .orchestration.runner.stage import Stage


def run_stage(stage: Stage) -> None:
    runs, sources = [], stage.settings["sources"]

    def export_run(scores_directory: Path, model: str, dataset: str) -> Path:
        is_private = is_private_run(sources, model, dataset)
        directory = export_scores(scores_directory, REPORTS_DIRECTORY / scores_directory.name, is_private)
        shutil.copyfile(ARTIFACTS.get_audit_summary(dataset), directory / "audit.json")
        return directory

    for run in stage.settings["runs"]:
        scores_directory = ARTIFACTS.get_scores(run["name"], is_transfer=bool(run["trained_on"]))
        runs.append(Run.load(export_run(scores_directory, run["model"], run["dataset"])))
    for system, dataset in stage.settings["external"].items():
        scores_directory = ARTIFACTS.get_external_scores(get_external_run_name(system, dataset))
        runs.append(Run.load_external(export_run(scores_directory, system, dataset), system, dataset))
    print(write_report(runs, ARTIFACTS, sources, stage.settings["settings"], REPORTS_DIRECTORY))
