"""Read an entry of `datasets` in params.yaml into a question table and an image index."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import field_validator, model_validator

from ...errors import InputError
from ..answer_sets import format_set_references
from ..images.image_index import build_image_index
from ..tables.table_io import normalize_id, normalize_text

# Importing a format's module here registers its reader in QUESTION_FORMATS.
from . import ovqa, question_table, slake, vqa_rad  # noqa: F401
from .base import index_readers, validate_format, validate_optional_settings
from .boxes import build_box_table
from .question_reader import AnswerType, Question, QuestionReader, QuestionSettings

if TYPE_CHECKING:  # `check` imports this module at every run, so polars is imported on first use.
    import polars as pl

QUESTION_FORMATS = index_readers(QuestionReader.__subclasses__())
QUESTION_SCHEMA: dict[str, Any] = {
    "id": str,
    "image": str,
    "question": str,
    "answer": str,
    "answers": list[str],
    "choices": list[str],
    "answer_type": str,
    "answer_type_inferred": bool,
    "content_type": str,
    "part": str,
    "edition": str,
    "rewording": str,
    "question_frame": str,
    "patient": str,
    "fact": str,
}
MISSING_PATIENT_IDS = frozenset({"", "-", "?", "na", "n/a", "<na>", "nan", "none", "null", "unknown"})
SPREADSHEET_ERROR_PATTERN = re.compile(r"#n/a|#[a-z/0]+[!?]")


class QuestionSource(QuestionSettings, frozen=True):
    """The reader settings of one entry of `datasets`, validated against QUESTION_FORMATS."""

    @property
    def private(self) -> bool:
        """Whether the source may contain patient data."""
        return not (QUESTION_FORMATS[self.format].is_public or self.public)

    @field_validator("format")
    @classmethod
    def _validate_format(cls, name: str) -> str:
        return validate_format(name, QUESTION_FORMATS)

    @model_validator(mode="after")
    def _validate_optional_settings(self) -> Self:
        validate_optional_settings(self, QUESTION_FORMATS)
        return self


@dataclass(frozen=True)
class QuestionDataset:
    """The output of `read_questions`.

    Attributes:
        rows: All rows, including those with an invalid image or answer, sorted by edition and id.
        images: The image index, including missing and corrupt images.
        boxes: The boxes of named entities, in `BOX_SCHEMA`. Empty if the dataset has none.
    """

    rows: pl.DataFrame
    images: pl.DataFrame
    boxes: pl.DataFrame


def list_question_files(source: QuestionSource) -> list[Path]:
    """Return the files and image directories that `read_questions(source)` depends on."""
    return QUESTION_FORMATS[source.format](source).list_files()


def read_questions(source: QuestionSource) -> QuestionDataset:
    """Read all questions of `source` and index their images.

    Raises:
        InputError: If a file is malformed, there are no questions, or an id is not unique.
    """
    import polars as pl

    reader = QUESTION_FORMATS[source.format](source)
    questions = list(reader.iter_records())
    if not questions:
        raise InputError(
            f"{source.path}: contains no questions. Check `path`, and that the file is complete."
        )
    _validate_unique_ids(questions)
    rows = pl.DataFrame([serialize_question(question) for question in questions], schema=QUESTION_SCHEMA)
    # Sorting by length first orders integer ids numerically.
    rows = rows.sort("edition", pl.col("id").str.len_chars(), "id")
    images = build_image_index(question.image for question in questions)
    return QuestionDataset(rows, images, build_box_table(reader.iter_boxes(questions), images))


def infer_answer_type(question: str, answer: str) -> AnswerType:
    """Return "closed" if `answer` is boolean, or if `question` contains both "or" and `answer`."""
    question, answer = (" ".join(re.findall(r"\w+", text.casefold())) for text in (question, answer))
    is_alternative = " or " in question and f" {answer} " in f" {question} "
    return "closed" if answer in ("yes", "no", "true", "false") or is_alternative else "open"


def normalize_patient_id(patient_id: str) -> str | None:
    """Return `patient_id` casefolded and without number formatting, or None if it is a missing value."""
    patient_id = normalize_id(normalize_text(unicodedata.normalize("NFKC", patient_id)).casefold())
    if patient_id in MISSING_PATIENT_IDS or SPREADSHEET_ERROR_PATTERN.fullmatch(patient_id):
        return None
    if re.fullmatch(r"\d{1,3}([, ]\d{3})+", patient_id):
        patient_id = re.sub("[, ]", "", patient_id)
    # Spreadsheets remove leading zeros, so 007 and 7 may be the same patient.
    return (patient_id.lstrip("0") or "0") if patient_id.isdecimal() else patient_id


def _validate_unique_ids(questions: Iterable[Question]) -> None:
    questions_by_id: dict[tuple[str, str], Question] = {}
    for question in questions:
        first_occurrence = questions_by_id.setdefault((question.edition, normalize_id(question.id)), question)
        if first_occurrence is not question:
            raise question.row.create_error(
                f'duplicate id "{question.id}", first used in {first_occurrence.row}. '
                "Make the ids unique, or remove the column."
            )


def serialize_question(question: Question) -> dict[str, Any]:
    inferred_type = "closed" if question.choices else infer_answer_type(question.question, question.answer)
    items = question.answer_items
    references = [question.answer] if items is None else format_set_references(items)
    return {
        "id": normalize_id(question.id),
        "image": question.image.key,
        "question": normalize_text(question.question),
        "answer": question.answer,
        "answers": [*references, *question.alternative_answers] if question.answer else [],
        "choices": list(question.choices),
        "answer_type": question.answer_type or inferred_type,
        "answer_type_inferred": question.answer_type is None,
        "content_type": question.content_type or None,
        "part": question.split,
        "edition": question.edition,
        "rewording": normalize_id(question.rewording) or None,
        "question_frame": question.question_frame or None,
        "patient": normalize_patient_id(question.patient),
        "fact": question.fact or None,
    }
