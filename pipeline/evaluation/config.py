"""The scoring settings of params.yaml. `check` imports this module, so it does not import polars."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, model_validator

from ..data.datasets.base import ExpandedPath
from ..data.datasets.questions import QuestionSource, list_question_files
from ..data.tables.table_io import Row, normalize_column_name, read_rows
from ..errors import InputError

# The model that reduces a sentence to its short answer. The revision is fixed, so that scores are comparable.
EXTRACTION_CHECKPOINT = "google/flan-t5-base"
EXTRACTION_REVISION = "7bcac572ce56db69c1ea7c8af255c5d7c9672fc2"

ID_ALIASES = ("question_id", "qid")
# `answer` is not an alias, because it often holds the reference, which would score 100%.
COLUMN_ALIASES = {"id": ID_ALIASES, "prediction": ("pred", "predicted_answer", "text")}

# An integer is a column's position in a file with no header.
ColumnName = Annotated[str, Field(min_length=1, coerce_numbers_to_str=True)]


class ScoringConfig(BaseModel, extra="forbid", frozen=True):
    """The settings of an entry of `datasets` that affect its scores, but no model.

    Attributes:
        breakdown: The columns by whose values accuracy is broken down.
        public_columns: The `breakdown` columns of a private table whose values may appear in reports/.
        synonyms: A table of synonyms, for `extracted_accuracy`.
        verdicts: A judge's verdicts on the predictions of any system, for `extracted_accuracy`.
    """

    breakdown: list[ColumnName] = []
    public_columns: list[ColumnName] = []
    synonyms: ExpandedPath | None = None
    verdicts: ExpandedPath | None = None

    @model_validator(mode="after")
    def _validate_public_columns(self) -> Self:
        for column in self.public_columns:
            if not _contains_column(self.breakdown, column):
                raise ValueError(f'public_columns: "{column}" is not in breakdown. Add it, or remove it')
        return self


class ScoringSource(ScoringConfig, frozen=True):
    """The input of `read_scoring_inputs`: the settings, and the questions that they apply to."""

    questions: QuestionSource
    edition: str

    def is_public_column(self, column: str) -> bool:
        return not self.questions.private or _contains_column(self.public_columns, column)


class ExternalSystem(BaseModel, extra="forbid", frozen=True):
    """One entry of `external`.

    Attributes:
        part: The split that `predictions` covers, if it is not always that of `score_on`. The entry is
            omitted from the report while the two differ.
        verdicts: A judge's verdicts on this system. They take precedence over those of the dataset.
    """

    dataset: str
    predictions: ExpandedPath
    part: Literal["test", "validation"] | None = None
    columns: dict[Literal["id", "prediction"], str] = {}
    verdicts: ExpandedPath | None = None

    @property
    def column_names(self) -> dict[str, str]:
        return {str(column): name for column, name in self.columns.items()}

    @property
    def files(self) -> list[Path]:
        return [path for path in (self.predictions, self.verdicts) if path]


class ExternalSource(BaseModel, extra="forbid", frozen=True):
    """The entries of `external` that apply to the split `score_on`."""

    systems: dict[str, ExternalSystem]
    score_on: str


def list_scoring_files(source: ScoringSource) -> list[Path]:
    """Return the files that `read_scoring_inputs(source)` depends on."""
    tables = _require_files([path for path in (source.synonyms, source.verdicts) if path])
    return [*tables, *list_question_files(source.questions)]


def list_external_files(source: ExternalSource) -> list[Path]:
    return _require_files([path for system in source.systems.values() for path in system.files])


def iter_prediction_rows(file: Path, column_names: Mapping[str, str] | None = None) -> Iterator[Row]:
    hint = (
        "Specify the column names with --id-column and --prediction-column, or with `columns` in the entry "
        "of `external`."
    )
    yield from read_rows(
        file, ["id", "prediction"], aliases=COLUMN_ALIASES, overrides=column_names, missing_column_hint=hint
    )


def _require_files(paths: list[Path]) -> list[Path]:
    for path in paths:
        if not path.is_file():
            raise InputError(f"{path}: no such file. Correct the path, or remove the setting.")
    return paths


def _contains_column(columns: list[str], column: str) -> bool:
    return normalize_column_name(column) in map(normalize_column_name, columns)
