"""Compute the metrics of each entry of `external` from its predictions file."""

import polars as pl

from pipeline.errors import InputError
from pipeline.evaluation.config import ExternalSource, ExternalSystem, list_external_files
from pipeline.evaluation.evaluate import EvaluationSet, score_external_system
from pipeline.evaluation.external import read_predictions
from pipeline.evaluation.extracted_match import read_verdicts
from pipeline.json_io import read_json
from pipeline.paths import ARTIFACTS, PARAMS_FILE, get_external_run_name

from .orchestration.runner.stage import Stage


def run_stage(stage: Stage) -> None:
    source = stage.read_source(ExternalSource, list_external_files)
    for name, system in source.systems.items():
        try:
            evaluate_system(name, system, source.score_on)
        except InputError as error:
            hint = ""
            if source.score_on == "validation" and not system.part:
                hint = " If the file covers the test questions, add `part: test` to omit it while you tune."
            raise InputError(f"{PARAMS_FILE}: external.{name}: {error}{hint}") from error


def evaluate_system(name: str, system: ExternalSystem, split: str) -> None:
    dataset = system.dataset
    trained_on = read_json(ARTIFACTS.get_split_info(dataset))["trained_on"] or dataset
    evaluation_set = EvaluationSet.load(ARTIFACTS, dataset, trained_on, split)
    if system.verdicts:
        dataset_ids = set(pl.read_parquet(ARTIFACTS.get_split_rows(dataset))["id"])
        evaluation_set = evaluation_set.override_matching(
            verdicts=read_verdicts(system.verdicts, dataset_ids)
        )
    predictions_by_id = read_predictions(
        system.predictions,
        set(evaluation_set.rows["id"]),
        f"a {split} question of {dataset}",
        {str(column): file_column for column, file_column in system.columns.items()},
    )
    output_directory = ARTIFACTS.get_external_scores(get_external_run_name(name, dataset))
    score_external_system(evaluation_set, predictions_by_id, output_directory)
