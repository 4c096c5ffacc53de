"""The settings, record type and reader base class shared by all question formats."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from ..images.image_index import ImageReference
from ..tables.table_io import Row
from .base import DatasetReader, SourceSettings, TableColumns
from .boxes import BoxAnnotation
from .user_table import SplitName

AnswerType = Literal["open", "closed"]

ANSWER_TYPES: dict[str, AnswerType] = {
    "open": "open",
    "closed": "closed",
    "close": "closed",
    "open-ended": "open",
    "closed-ended": "closed",
    "close-ended": "closed",
    "yes/no": "closed",
}


class QuestionColumns(TableColumns, frozen=True):
    """The column names of a question table."""

    image: str | int = "image"
    question: str | int = "question"
    answer: str | int = "answer"
    choices: str | int = "choices"
    id: str | int = "id"
    answer_type: str | int = "answer_type"
    content_type: str | int = "content_type"
    split: str | int = "split"
    patient: str | int = "patient"
    rewording: str | int = "rewording"
    fact: str | int = "fact"
    frame: str | int = "frame"
    boxes: str | int = "boxes"


class QuestionSettings(SourceSettings, frozen=True):
    """The constructor settings of a `QuestionReader`."""

    columns: QuestionColumns = QuestionColumns()
    answer_separator: str | None = Field(default=None, min_length=1)
    # Whether a list of answers is alternatives, or one answer that consists of all its elements.
    answer_lists: Literal["any", "all"] | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Question:
    """The record type of a `QuestionReader`.

    Attributes:
        row: The source row, for error messages.
        alternative_answers: The valid answers other than `answer`.
        answer_items: If `answer` is the text of an answer set, its items.
        choices: The options of a multiple-choice question. They include every valid answer.
        answer_type: None to infer it from the question and answer.
        edition: The release that the row belongs to. Ids are unique within an edition.
        rewording: An id shared by paraphrases of one question.
        question_frame: The question in the dataset's template form, if it has one.
        fact: An id shared by questions that require the same knowledge graph fact.
    """

    row: Row
    id: str
    image: ImageReference
    question: str
    answer: str
    alternative_answers: tuple[str, ...] = ()
    answer_items: tuple[str, ...] | None = None
    choices: tuple[str, ...] = ()
    answer_type: AnswerType | None = None
    content_type: str = ""
    split: SplitName | None = None
    edition: Literal["official", "mevf"] = "official"
    rewording: str = ""
    question_frame: str = ""
    patient: str = ""
    fact: str = ""


class QuestionReader(DatasetReader[QuestionSettings, Question]):
    """The base class of question formats. Each direct subclass is an entry of QUESTION_FORMATS."""

    def iter_boxes(self, questions: Sequence[Question]) -> Iterator[BoxAnnotation]:
        """Yield the box annotations of the images of `questions`. Most formats have none."""
        return iter(())
