"""Score an external system's predictions on one of the project's splits."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import polars as pl

from ..data.tables.table_io import read_rows
from ..errors import InputError
from ..json_io import read_json
from ..paths import ArtifactPaths
from ..privacy import protect_output
from .evaluate import EvaluationSet
from .extracted_match import (
    ID_ALIASES,
    describe_unextracted_answers,
    find_row_id,
    read_synonyms,
    read_verdicts,
)

# `answer` is not an alias, because it often holds the reference, which would score 100%.
COLUMN_ALIASES = {"id": ID_ALIASES, "prediction": ("pred", "predicted_answer", "text")}


def score_external_predictions(
    predictions_file: Path,
    artifacts: ArtifactPaths,
    dataset: str,
    split: str,
    output_directory: Path | None,
    column_names: Mapping[str, str] | None = None,
    synonyms_file: Path | None = None,
    verdicts_file: Path | None = None,
) -> tuple[dict[str, Any], str | None]:
    """Return the metrics of a table with the columns `id` and `prediction`, and a warning or None.

    A question without a prediction is incorrect.

    Args:
        output_directory: If set, the directory in which to write a predictions.jsonl for `compare_runs`.
        column_names: The file's names for `id` and `prediction`, if they are not in `COLUMN_ALIASES`.
        synonyms_file, verdicts_file: Tables that take precedence over those of the dataset.
    """
    validate_dataset(artifacts, dataset)
    trained_on = read_json(artifacts.get_split_info(dataset))["trained_on"] or dataset
    all_ids = set(pl.read_parquet(artifacts.get_split_rows(dataset), columns=["id"])["id"])
    evaluation_set = EvaluationSet.load(artifacts, dataset, trained_on, split).override_matching(
        read_synonyms(synonyms_file) if synonyms_file else None,
        read_verdicts(verdicts_file, all_ids) if verdicts_file else None,
    )
    rows = evaluation_set.rows

    predictions_by_id = read_predictions(
        predictions_file, set(rows["id"]), f"a {split} question of {dataset}", column_names
    )
    predictions = pl.Series("prediction", [predictions_by_id.get(row_id, "") for row_id in rows["id"]])
    scored_rows = evaluation_set.score_rows(predictions)
    if output_directory:
        protect_output(output_file := output_directory / "predictions.jsonl")
        if output_file.exists():
            raise InputError(f"{output_file} already exists. Remove it, or set --out to another directory.")
        output_directory.mkdir(parents=True, exist_ok=True)
        scored_rows.write_ndjson(output_file)
    metrics = (
        evaluation_set.compute_metrics(predictions)
        | {"unanswered": int((predictions == "").sum())}
        | evaluation_set.compute_details(predictions)
    )
    return metrics, describe_unextracted_answers(scored_rows, evaluation_set.verdicts)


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
    file: Path, valid_ids: Collection[str], description: str, column_names: Mapping[str, str] | None = None
) -> dict[str, str]:
    """Read a table with the columns `id` and `prediction`, and return the predictions by id.

    Args:
        description: What `valid_ids` identify, for error messages: "a test question of slake".

    Raises:
        InputError: If the table is empty, or an id is repeated or not in `valid_ids`.
    """
    predictions_by_id = {}
    hint = (
        "Specify the column names with --id-column and --prediction-column, or with `columns` in the entry "
        "of `external`."
    )
    for row in read_rows(
        file, ["id", "prediction"], aliases=COLUMN_ALIASES, overrides=column_names, missing_column_hint=hint
    ):
        if (row_id := find_row_id(row, valid_ids)) is None:
            raise row.create_error(
                f'"{row.get_text("id")}" is not the id of {description}. Check the dataset and the split.'
            )
        if row_id in predictions_by_id:
            raise row.create_error(f'duplicate prediction for the id "{row_id}". Remove one of the rows.')
        predictions_by_id[row_id] = row.get_text("prediction")
    if not predictions_by_id:
        raise InputError(f"{file}: has no rows. Add one row per question, with its id and prediction.")
    return predictions_by_id
