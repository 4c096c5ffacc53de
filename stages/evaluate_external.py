"""Compute the metrics of each entry of `external` from its predictions file."""

from pipeline.errors import InputError
from pipeline.evaluation.config import ExternalSource, ExternalSystem, list_external_files
from pipeline.evaluation.evaluate import score_external_system
from pipeline.evaluation.external import load_evaluation_set, read_predictions
from pipeline.evaluation.sentences import SentenceReducer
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
    evaluation_set = load_evaluation_set(ARTIFACTS, dataset, split, verdicts_file=system.verdicts)
    predictions_by_id = read_predictions(
        system.predictions,
        set(evaluation_set.rows["id"]),
        f"a {split} question of {dataset}",
        system.column_names,
    )
    output_directory = ARTIFACTS.get_external_scores(get_external_run_name(name, dataset))
    # The scheduler reserves no GPU for this stage. It shares its cache with `kgvqa score`, which uses one.
    score_external_system(evaluation_set, predictions_by_id, output_directory, SentenceReducer("cpu"))
