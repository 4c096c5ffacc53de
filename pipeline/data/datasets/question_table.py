"""Read questions from a user-supplied table, with or without their answers."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from ...errors import InputError
from ..answer_sets import format_set_references, format_set_text
from ..answers import normalize_answer
from ..images.image_index import ImageReference
from ..tables.table_io import Row, normalize_id, normalize_text
from .answer_cells import AnswerCell, read_answer_cell, remove_answer_markup
from .boxes import BoxAnnotation
from .conversations import CONVERSATION_COLUMNS, read_turns
from .multiple_choice import (
    find_inline_choices,
    format_choices,
    infer_uses_labels,
    match_choice,
    read_table_choices,
    refers_to_choice,
    resolve_choice,
)
from .question_reader import ANSWER_TYPES, Question, QuestionColumns, QuestionReader, QuestionSettings
from .user_table import SPLIT_NAMES, UserTable

PATIENT_COLUMNS = (
    *(
        "patient_id",
        "patient_number",
        "patient_no",
        "patient_no.",
        "patient_#",
        "patient_mrn",
        "pat_id",
        "pt_id",
    ),
    *("mrn", "medical_record_number", "subject_id", "participant_id", "person_id", "pid"),
)
COLUMN_ALIASES = {
    "image": CONVERSATION_COLUMNS,
    "question": (*CONVERSATION_COLUMNS, "problem"),
    "answer": ("answers", "gt_answer", "solution", *CONVERSATION_COLUMNS),
    "choices": ("options",),
    "patient": PATIENT_COLUMNS,
}
IMAGE_TOKEN_PATTERN = re.compile(r"<image(?:[ _]?\d+)?>")


class UnlabeledQuestion(NamedTuple):
    """The model inputs of a table row. `id` equals the id that `read_questions` assigns to the row."""

    id: str
    image: ImageReference
    question: str
    choices: tuple[str, ...]
    row: Row


@dataclass
class _Turn:
    """A question whose answers are not yet resolved.

    Attributes:
        prompt: The question's text, with its line breaks.
        reply: The assistant's message, if the row is a conversation.
        choices: The choices by label.
    """

    question: Question
    prompt: str
    reply: str | None
    answer_cell: AnswerCell = field(default_factory=lambda: AnswerCell([]))
    choices: dict[str, str] = field(default_factory=dict)


class QuestionTableReader(QuestionReader):
    format = "table"
    optional_settings = ("images", "columns", "public", "answer_separator", "answer_lists")

    def __init__(self, source: QuestionSettings) -> None:
        super().__init__(source)
        self.table = UserTable(
            source.path,
            source.images,
            ["image", "question", "answer"],
            COLUMN_ALIASES,
            source.columns.get_overrides(),
        )

    def list_files(self) -> list[Path]:
        return self.table.list_files()

    def iter_records(self) -> Iterator[Question]:
        turns = list(_iter_turns(self.table))
        for turn in turns:
            _add_labels(self.table, turn)
        _add_choices_and_ids(self.table, turns)
        return _resolve_answers(turns, self.source)

    def iter_boxes(self, questions: Sequence[Question]) -> Iterator[BoxAnnotation]:
        for question in questions:
            content = question.row.get_value("boxes")
            with suppress(InputError):  # `build_box_table` warns about text that does not parse.
                content = question.row.get_collection("boxes")
            yield BoxAnnotation(question.image.key, str(question.row), content)


def read_unlabeled_questions(
    path: Path, image_directory: Path | None = None, columns: QuestionColumns | None = None
) -> list[UnlabeledQuestion]:
    """Read the questions of a table in file order. Only the image and question columns are required.

    Args:
        path: A table file or directory, as for `format: table`.
        image_directory: The base of relative image paths. Defaults to the table's directory.
        columns: The column names or positions, if they are not the defaults.
    """
    table = UserTable(
        path,
        image_directory,
        ["image", "question"],
        COLUMN_ALIASES,
        columns.get_overrides() if columns else {},
        missing_column_hint="Add or rename the column.",
    )
    turns = list(_iter_turns(table))
    for turn in turns:
        with suppress(InputError):  # Labels are optional, so invalid ones are not an error here.
            _add_labels(table, turn)
    _add_choices_and_ids(table, turns)
    return [
        UnlabeledQuestion(question.id, question.image, question.question, question.choices, question.row)
        for question in (turn.question for turn in turns)
    ]


def assign_question_ids(questions: Sequence[Question]) -> list[Question]:
    """Derive missing ids from a hash of the image, question and choices, keeping the order of `questions`.

    Rows with equal hashes are numbered in the order of their labels, so that row order affects no id.
    """
    results = list(questions)
    digest_counts: Counter[str] = Counter()
    for index, question in sorted(
        enumerate(questions), key=lambda indexed_question: _get_sort_key(indexed_question[1])
    ):
        if not question.id:
            content = "\n".join([question.image.key, question.question, *question.choices])
            digest = hashlib.sha256(content.encode()).hexdigest()[:12]
            digest_counts[digest] += 1
            suffix = "" if digest_counts[digest] == 1 else f"-{digest_counts[digest]}"
            results[index] = replace(question, id=digest + suffix)
    return results


def _get_sort_key(question: Question) -> str:
    return repr(
        (
            question.answer,
            question.split,
            question.answer_type,
            question.content_type,
            question.patient,
            question.rewording,
            question.fact,
            question.alternative_answers,
        )
    )


def _iter_turns(table: UserTable) -> Iterator[_Turn]:
    """Yield each question without its labels and choices."""
    for row in table.iter_rows():
        is_conversation = row.get_column_name("question") in CONVERSATION_COLUMNS
        if is_conversation or isinstance(row.get_value("question"), list):
            messages = read_turns(row)
        else:
            messages = [(row.get_text("question"), None)]
        image, row_id = table.get_required_image(row), normalize_id(row.get_text("id"))
        for turn_number, (prompt, reply) in enumerate(messages, 1):
            prompt = IMAGE_TOKEN_PATTERN.sub(" ", prompt)
            if not (text := normalize_text(prompt)):
                raise row.create_empty_cell_error("question")
            question_id = f"{row_id}-{turn_number}" if row_id and len(messages) > 1 else row_id
            yield _Turn(
                Question(row=row, id=question_id, image=image, question=text, answer=""), prompt, reply
            )


def _add_labels(table: UserTable, turn: _Turn) -> None:
    question, row = turn.question, turn.question.row
    if row.has_column("id") and not question.id:
        raise row.create_empty_cell_error("id")
    if turn.reply:
        turn.answer_cell = AnswerCell([remove_answer_markup(row, turn.reply)])
    elif row.get_column_name("answer") not in (*CONVERSATION_COLUMNS, row.get_column_name("question")):
        turn.answer_cell = read_answer_cell(row)
    answer, *alternative_answers = turn.answer_cell.texts or [""]
    turn.question = replace(
        question,
        answer=answer,
        alternative_answers=tuple(alternative_answers),
        answer_type=row.get_mapped_value("answer_type", ANSWER_TYPES),
        content_type=row.get_text("content_type"),
        split=row.get_mapped_value("split", SPLIT_NAMES) or table.infer_split(row, question.image),
        rewording=row.get_text("rewording"),
        patient=row.get_text("patient") or row.get_text("patient_id"),
        fact=row.get_text("fact"),
    )


def _add_choices_and_ids(table: UserTable, turns: Sequence[_Turn]) -> None:
    """Set the choices and the id of each turn. An id is derived from the question as the table has it."""
    questions = _unify_content_type_case([turn.question for turn in turns])
    choice_maps = read_table_choices(
        [question.row for question in questions],
        [question.answer for question in questions],
        is_explicit="choices" in table.overrides,
    )
    questions = assign_question_ids(
        [
            replace(q, choices=tuple(choices.values()))
            for q, choices in zip(questions, choice_maps, strict=True)
        ]
    )
    for turn, question, choices in zip(turns, questions, choice_maps, strict=True):
        inline_choices = None if choices else find_inline_choices(question.row, turn.prompt)
        # A question may also label the panels of a figure. Its answer is then unrelated to the labels.
        if (
            inline_choices
            and inline_choices.question
            and (not question.answer or refers_to_choice(question.answer, inline_choices.choices))
        ):
            text, choices = inline_choices
            question = replace(question, question=text, choices=tuple(choices.values()))
        turn.question, turn.choices = question, choices


def _unify_content_type_case(questions: list[Question]) -> list[Question]:
    """Map content types that differ only in case, such as `Organ` and `organ`, to one class name."""
    content_types = sorted({question.content_type for question in questions}, reverse=True)
    canonical_names = {name.casefold(): name for name in content_types}
    return [
        replace(question, content_type=canonical_names[question.content_type.casefold()])
        for question in questions
    ]


def _resolve_answers(turns: Sequence[_Turn], settings: QuestionSettings) -> Iterator[Question]:
    """Split answers at `answer_separator`, resolve choice labels, and apply `answer_lists`."""
    separator = settings.answer_separator
    answer_lists = [turn.answer_cell.split_texts(separator) for turn in turns]
    uses_labels = infer_uses_labels(
        [
            match_choice(answer, turn.choices)
            for turn, answers in zip(turns, answer_lists, strict=True)
            if turn.choices
            for answer in answers
        ]
    )
    for turn, answers in zip(turns, answer_lists, strict=True):
        question, row = turn.question, turn.question.row
        if turn.answer_cell.is_ambiguous and not settings.answer_lists:
            raise row.create_error(
                f'"{row.get_column_name("answer")}" is a list. Set the dataset\'s `answer_lists` to `any` if '
                "each element is a valid answer, or to `all` if the answer consists of all of them."
            )
        if turn.choices:
            answers = [resolve_choice(row, answer, turn.choices, uses_labels) for answer in answers]
        if settings.answer_lists == "all" and (turn.answer_cell.is_list or (separator and answers)):
            yield _add_answer_set(question, answers, turn.choices)
        else:
            answer, *alternative_answers = dict.fromkeys(answers or [""])
            yield replace(question, answer=answer, alternative_answers=tuple(alternative_answers))


def _add_answer_set(question: Question, items: Sequence[str], choices: Mapping[str, str]) -> Question:
    """Return `question` with the set of `items` as its answer.

    A model selects exactly one of a question's `choices`, so here they become part of the question's text.
    """
    question = replace(
        question, answer=format_set_text(items), answer_items=tuple(items), alternative_answers=(), choices=()
    )
    if not choices:
        return question
    labels = [label.upper() for label, text in choices.items() if text in items]
    has_distinct_labels = choices.keys().isdisjoint(map(normalize_answer, choices.values()))
    return replace(
        question,
        question=f"{question.question} {format_choices(choices)}",
        alternative_answers=tuple(format_set_references(labels)) if labels and has_distinct_labels else (),
        answer_type=question.answer_type or "closed",
    )
