"""Export the configured runs' anonymized scores to reports/, write the HTML report, and print the scores."""

import shutil
from pathlib import Path

from pipeline.evaluation.export import export_scores
from pipeline.origin import read_origin
from pipeline.paths import ARTIFACTS, REPORTS_DIRECTORY, get_external_run_name
from pipeline.provenance import is_private_run
from pipeline.reporting.page import write_report
from pipeline.reporting.runs import Run

from .orchestration.records.settings import ReportSettings
from .orchestration.runner.stage import Stage


def run_stage(stage: Stage) -> None:
    settings = stage.read_settings(ReportSettings)
    runs, sources = [], settings.sources

    def export_run(scores_directory: Path, model: str, dataset: str) -> Path:
        is_private = is_private_run(sources, model, dataset)
        directory = export_scores(scores_directory, REPORTS_DIRECTORY / scores_directory.name, is_private)
        shutil.copyfile(ARTIFACTS.get_audit_summary(dataset), directory / "audit.json")
        return directory

    for run in settings.runs:
        scores_directory = ARTIFACTS.get_scores(run["name"], is_transfer=bool(run["trained_on"]))
        runs.append(Run.load(export_run(scores_directory, run["model"], run["dataset"])))
    for system, dataset in settings.external.items():
        scores_directory = ARTIFACTS.get_external_scores(get_external_run_name(system, dataset))
        runs.append(Run.load_external(export_run(scores_directory, system, dataset), system, dataset))
    trained_runs = [run["name"] for run in settings.runs if not run["trained_on"]]
    origins = {name: read_origin(ARTIFACTS.get_networks(name)) for name in trained_runs}
    print(write_report(runs, ARTIFACTS, sources, settings.displayed_settings, origins, REPORTS_DIRECTORY))
