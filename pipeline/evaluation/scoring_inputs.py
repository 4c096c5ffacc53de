"""Read the inputs that affect a dataset's scores but no model: breakdown columns, synonyms and verdicts."""

from collections.abc import Mapping
from typing import Any

import polars as pl
from pydantic import BaseModel, ValidationError

from ..data.datasets.question_table import PATIENT_COLUMNS
from ..data.datasets.questions import QUESTION_FORMATS, QuestionSource, serialize_question
from ..data.splits.config import SplitConfig
from ..data.tables.table_io import Row, normalize_column_name, normalize_id, normalize_text
from ..errors import InputError
from ..json_io import read_json
from ..paths import PARAMS_FILE, ArtifactPaths
from .config import ScoringConfig, ScoringSource
from .extracted_match import read_synonyms, read_verdicts

MAX_GROUP_COUNT = 100
EMPTY_VALUE = "(empty)"
REFERENCE_COLUMNS = ("id", "question", "answers", "choices", "answer_type", "patient")


def read_scoring_inputs(source: ScoringSource) -> dict[str, Any]:
    """Return the JSON content that `EvaluationSet.load` reads.

    Raises:
        InputError: If a `breakdown` column is invalid, or `verdicts` lacks the column `prediction`.
    """
    questions = QUESTION_FORMATS[source.questions.format](source.questions).iter_records()
    rows_by_id = {normalize_id(q.id): q.row for q in questions if q.edition == source.edition}
    if not rows_by_id:
        raise InputError(
            f"{source.questions.path}: has no {source.edition} questions. Check `path` and `split`."
        )
    verdicts = read_verdicts(source.verdicts, rows_by_id) if source.verdicts else {}
    if any(prediction is None for _, prediction in verdicts):
        raise InputError(
            f'{source.verdicts}: no column named "prediction". The verdicts of a dataset apply to every '
            "system, so each must name the prediction that was judged. Add the column, or set `verdicts` in "
            "one entry of `external`."
        )
    return {
        "breakdown": {
            column: {"public": source.is_public_column(column), "values": read_column(rows_by_id, column)}
            for column in source.breakdown
        },
        "synonyms": read_synonyms(source.synonyms) if source.synonyms else {},
        "verdicts": [[*key, verdict] for key, verdict in verdicts.items()],
    }


def validate_references(artifacts: ArtifactPaths, dataset: str, settings: Mapping[str, Any]) -> None:
    """Raise InputError if the split or the scoring inputs of `dataset` differ from the files in `settings`.

    Args:
        settings: The entry of `datasets` in params.yaml.
    """

    def parse_settings[Config: BaseModel](config_class: type[Config]) -> Config:
        return config_class(**{name: settings[name] for name in settings.keys() & config_class.model_fields})

    try:
        source, config = parse_settings(QuestionSource), parse_settings(ScoringConfig)
        edition = parse_settings(SplitConfig).edition
    except ValidationError as error:
        raise InputError(f"{PARAMS_FILE}: datasets.{dataset} is invalid. Run `dvc repro check`.") from error
    if not source.path.exists():  # A clone has only the artifacts after `dvc pull`.
        return
    questions = map(serialize_question, QUESTION_FORMATS[source.format](source).iter_records())
    current_rows = {
        repr(tuple(row[column] for column in REFERENCE_COLUMNS))
        for row in questions
        if row["edition"] == edition
    }
    rows = pl.read_parquet(artifacts.get_split_rows(dataset), columns=list(REFERENCE_COLUMNS))
    remedy = "since `dvc repro audit` last ran. Run it, and then score again."
    if not current_rows.issuperset(map(repr, rows.iter_rows())):
        raise InputError(f"{source.path}: questions or answers have changed {remedy}")
    inputs = {}
    if config != ScoringConfig():
        inputs = read_scoring_inputs(ScoringSource(**dict(config), questions=source, edition=edition))
    inputs_file = artifacts.get_scoring_inputs(dataset)
    saved_inputs = read_json(inputs_file) if inputs_file.is_file() else {}
    for name in ("breakdown", "synonyms", "verdicts"):
        if (inputs.get(name) or None) != (saved_inputs.get(name) or None):
            raise InputError(
                f"{PARAMS_FILE}: datasets.{dataset}: `{name}` or its content has changed {remedy}"
            )


def read_column(rows_by_id: Mapping[str, Row], column: str) -> dict[str, str]:
    """Return each question's value of `column`. Values that differ only in case or spacing are unified.

    Raises:
        InputError: If no row has `column`, it holds identifiers, or it exceeds `MAX_GROUP_COUNT` values.
    """
    first_row = next(iter(rows_by_id.values()))
    location = f'{first_row.file}: breakdown: "{column}"'
    if not any(row.has_column(column) for row in rows_by_id.values()):
        raise InputError(
            f"{location} is not a column. Choose from {', '.join(filter(None, first_row.cells))}."
        )
    identifier_columns = (*map(first_row.get_column_name, ("id", "image", "patient")), *PATIENT_COLUMNS)
    column_key = normalize_column_name(first_row.get_column_name(column))
    if column_key in map(normalize_column_name, identifier_columns):
        raise InputError(f"{location} holds identifiers, which reports must not contain. Remove it.")

    values = {
        row_id: normalize_id(normalize_text(row.get_text(column))) for row_id, row in rows_by_id.items()
    }
    spellings = {value.casefold(): value for value in sorted(set(values.values()), reverse=True)}
    if len(spellings) > MAX_GROUP_COUNT:
        raise InputError(
            f"{location} has {len(spellings):,} distinct values, and the limit is {MAX_GROUP_COUNT}. "
            "Add a column with fewer groups, such as age ranges."
        )
    return {row_id: spellings[value.casefold()] or EMPTY_VALUE for row_id, value in sorted(values.items())}
