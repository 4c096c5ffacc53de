"""Score an external system's predictions on one of the project's splits."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from ..errors import InputError
from ..json_io import read_json
from ..paths import ArtifactPaths
from ..privacy import protect_output
from .config import iter_prediction_rows
from .evaluate import OUTPUT_COLUMNS, EvaluationSet
from .extracted_match import BOOLEAN_VALUES, find_row_id, read_synonyms, read_verdicts
from .sentences import SentenceReducer

MIN_COVERAGE = 0.9  # A table with rows for a smaller fraction of the questions is a sample, or is incomplete.


def score_external_predictions(
    predictions_file: Path,
    artifacts: ArtifactPaths,
    dataset: str,
    split: str,
    output_directory: Path | None,
    column_names: Mapping[str, str] | None = None,
    synonyms_file: Path | None = None,
    verdicts_file: Path | None = None,
    is_subset: bool = False,
) -> dict[str, Any]:
    """Return the metrics of a table with the columns `id` and `prediction`.

    Args:
        output_directory: If set, the directory in which to write a predictions.jsonl for `compare_runs`.
        column_names: The file's names for `id` and `prediction`, if they are not in `COLUMN_ALIASES`.
        synonyms_file, verdicts_file: Tables that take precedence over those of the dataset.
        is_subset: Whether a question without a row is omitted. Otherwise it is incorrect.
    """
    evaluation_set = load_evaluation_set(artifacts, dataset, split, synonyms_file, verdicts_file)
    all_rows = evaluation_set.rows
    predictions_by_id = read_predictions(
        predictions_file, set(all_rows["id"]), f"a {split} question of {dataset}", column_names, is_subset
    )
    if output_directory:
        protect_output(output_file := output_directory / "predictions.jsonl")
        if output_file.exists():
            raise InputError(f"{output_file} already exists. Remove it, or set --out to another directory.")
    is_scored = pl.col("id").is_in(list(predictions_by_id)) | (not is_subset)
    evaluation_set = replace(evaluation_set, rows=all_rows.with_row_index().filter(is_scored))
    predictions = pl.Series([predictions_by_id.get(row_id, "") for row_id in evaluation_set.rows["id"]])
    scored_rows = evaluation_set.score_rows(predictions, SentenceReducer())
    if output_directory:
        # An omitted question has null scores, because `compare_runs` identifies a split by all of its rows.
        output_rows = pl.concat([scored_rows, all_rows.with_row_index().filter(~is_scored)], how="diagonal")
        output_directory.mkdir(parents=True, exist_ok=True)
        output_rows.sort("index").select(*OUTPUT_COLUMNS).write_ndjson(output_file)
    return evaluation_set.compute_external_metrics(scored_rows) | evaluation_set.compute_details(scored_rows)


def load_evaluation_set(
    artifacts: ArtifactPaths,
    dataset: str,
    split: str,
    synonyms_file: Path | None = None,
    verdicts_file: Path | None = None,
) -> EvaluationSet:
    """Load `split` of `dataset`, with one system's own synonyms and verdicts."""
    validate_dataset(artifacts, dataset)
    trained_on = read_json(artifacts.get_split_info(dataset))["trained_on"] or dataset
    all_ids = set(pl.read_parquet(artifacts.get_split_rows(dataset), columns=["id"])["id"])
    return EvaluationSet.load(artifacts, dataset, trained_on, split).override_matching(
        read_synonyms(synonyms_file) if synonyms_file else None,
        read_verdicts(verdicts_file, all_ids) if verdicts_file else None,
    )


def validate_dataset(artifacts: ArtifactPaths, dataset: str) -> None:
    """Raise InputError, listing the existing splits, unless `dataset` has been split and audited."""
    if not (artifacts.get_split_info(dataset).is_file() and artifacts.get_audit_rows(dataset).is_file()):
        split_info_files = artifacts.root.glob(str(artifacts.get_split_info("*").relative_to(artifacts.root)))
        dataset_names = ", ".join(sorted(file.parent.name for file in split_info_files)) or "none"
        raise InputError(
            f'No audited split exists for the dataset "{dataset}" (existing splits: {dataset_names}). '
            "In the project's root directory, run `dvc repro audit` to create them."
        )


def read_predictions(
    file: Path,
    valid_ids: Collection[str],
    description: str,
    column_names: Mapping[str, str] | None = None,
    is_subset: bool = False,
) -> dict[str, str]:
    """Read a table with the columns `id` and `prediction`, and return the predictions by id.

    If the optional column `abstained` is true, the row's prediction is "".

    Args:
        description: What `valid_ids` identify, for error messages: "a test question of slake".
        is_subset: Whether the table may cover less than `MIN_COVERAGE` of `valid_ids`.

    Raises:
        InputError: If the table is empty or incomplete, or an id is repeated or not in `valid_ids`.
    """
    predictions_by_id = {}
    for row in iter_prediction_rows(file, column_names):
        if (row_id := find_row_id(row, valid_ids)) is None:
            raise row.create_error(
                f'"{row.get_text("id")}" is not the id of {description}. Check the dataset and the split.'
            )
        if row_id in predictions_by_id:
            raise row.create_error(f'duplicate prediction for the id "{row_id}". Remove one of the rows.')
        is_abstention = row.get_mapped_value("abstained", BOOLEAN_VALUES)
        predictions_by_id[row_id] = "" if is_abstention else row.get_text("prediction")
    if not predictions_by_id:
        raise InputError(f"{file}: has no rows. Add one row per question, with its id and prediction.")
    if not is_subset and len(predictions_by_id) < MIN_COVERAGE * len(valid_ids):
        raise InputError(
            f"{file}: has rows for only {len(predictions_by_id):,} of the {len(valid_ids):,} questions. "
            "Score a sample with `kgvqa score --subset`. To count the other questions as incorrect, add "
            "their rows with an empty prediction."
        )
    return predictions_by_id
