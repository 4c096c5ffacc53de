"""Read questions from a user-supplied table, with or without their answers."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ...errors import InputError
from ..images.image_index import ImageReference
from ..tables.table_io import Row, normalize_id, normalize_text
from .boxes import BoxAnnotation
from .multiple_choice import infer_uses_labels, match_choice, read_choices, resolve_choice
from .question_reader import ANSWER_TYPES, Question, QuestionColumns, QuestionReader, QuestionSettings
from .user_table import SPLIT_NAMES, UserTable

CONVERSATION_COLUMNS = ("conversations", "messages")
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
    "question": CONVERSATION_COLUMNS,
    "answer": ("answers", "gt_answer", *CONVERSATION_COLUMNS),
    "choices": ("options",),
    "patient": PATIENT_COLUMNS,
}
ROLES = {"human": "user", "user": "user", "gpt": "assistant", "assistant": "assistant", "system": "system"}
IMAGE_TOKEN_PATTERN = re.compile(r"<image(?:[ _]?\d+)?>")


class UnlabeledQuestion(NamedTuple):
    """The model inputs of a table row. `id` equals the id that `read_questions` assigns to the row."""

    id: str
    image: ImageReference
    question: str
    choices: tuple[str, ...]
    row: Row


class QuestionTableReader(QuestionReader):
    format = "table"
    optional_settings = ("images", "columns", "public", "answer_separator")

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
        questions = [_add_labels(self.table, *turn) for turn in _iter_turns(self.table)]
        questions = assign_question_ids(_unify_content_type_case(questions))
        return _resolve_answers(questions, self.source.answer_separator)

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
    questions = []
    for question, reply in _iter_turns(table):
        with suppress(InputError):  # Labels only order duplicate rows, so invalid ones are not an error here.
            question = _add_labels(table, question, reply)
        questions.append(question)
    return [
        UnlabeledQuestion(question.id, question.image, question.question, question.choices, question.row)
        for question in assign_question_ids(_unify_content_type_case(questions))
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


def _iter_turns(table: UserTable) -> Iterator[tuple[Question, str | None]]:
    """Yield each question without labels, and the assistant's reply if the row is a conversation."""
    for row in table.iter_rows():
        image, choices = table.get_required_image(row), tuple(read_choices(row).values())
        row_id = normalize_id(row.get_text("id"))
        is_conversation = row.get_column_name("question") in CONVERSATION_COLUMNS
        if is_conversation or isinstance(row.get_value("question"), list):
            turns = _parse_conversation(row)
        else:
            turns = [(row.get_text("question"), None)]
        for turn_number, (prompt, reply) in enumerate(turns, 1):
            if not (text := normalize_text(IMAGE_TOKEN_PATTERN.sub(" ", prompt))):
                raise row.create_empty_cell_error("question")
            question_id = f"{row_id}-{turn_number}" if row_id and len(turns) > 1 else row_id
            yield (
                Question(row=row, id=question_id, image=image, question=text, answer="", choices=choices),
                reply,
            )


def _parse_conversation(row: Row) -> list[tuple[str, str | None]]:
    """Return each user message with the assistant's reply, from LLaVA's or OpenAI's message layout."""
    turns: list[tuple[str, str | None]] = []
    for message in row.get_collection("question"):
        fields = message if isinstance(message, dict) else {}
        role = ROLES.get(str(fields.get("from", fields.get("role"))).lower())
        text = row.convert_to_text(fields.get("value", fields.get("content")), "question")
        if role == "user":
            turns.append((text, None))
        elif role == "assistant" and turns and turns[-1][1] is None:
            turns[-1] = (turns[-1][0], text)
        elif role != "system":
            raise row.create_error(
                f'"{row.get_column_name("question")}" is not a conversation. Use alternating messages: '
                '[{"from": "human", "value": ...}, {"from": "gpt", "value": ...}].'
            )
    if not turns:
        raise row.create_empty_cell_error("question")
    return turns


def _add_labels(table: UserTable, question: Question, reply: str | None) -> Question:
    row = question.row
    if row.has_column("id") and not question.id:
        raise row.create_empty_cell_error("id")
    answer, *alternative_answers = [reply] if reply else _read_answers(row) or [""]
    return replace(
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


def _read_answers(row: Row) -> list[str]:
    column_name, value = row.get_column_name("answer"), row.get_value("answer")
    if column_name in (*CONVERSATION_COLUMNS, row.get_column_name("question")):
        return []
    if column_name == "answers" and isinstance(value, str) and value.startswith("["):
        value = row.get_collection("answer")
    elements: list[Any] = value if isinstance(value, list) else [value]
    # VQAv2 stores each answer as {"answer": ..., "answer_confidence": ...}.
    elements = [
        element.get("answer", element) if isinstance(element, dict) else element for element in elements
    ]
    return [text for element in elements if (text := row.convert_to_text(element, "answer"))]


def _unify_content_type_case(questions: list[Question]) -> list[Question]:
    """Map content types that differ only in case, such as `Organ` and `organ`, to one class name."""
    content_types = sorted({question.content_type for question in questions}, reverse=True)
    canonical_names = {name.casefold(): name for name in content_types}
    return [
        replace(question, content_type=canonical_names[question.content_type.casefold()])
        for question in questions
    ]


def _resolve_answers(questions: list[Question], separator: str | None) -> Iterator[Question]:
    """Split answers at `separator`, replace choice labels with their text, and remove duplicates."""
    answer_lists = [_split_answers(question, separator) for question in questions]
    choice_maps = [read_choices(question.row) if question.choices else {} for question in questions]
    uses_labels = infer_uses_labels(
        [
            match_choice(answer, choices)
            for answers, choices in zip(answer_lists, choice_maps, strict=True)
            if choices
            for answer in answers
        ]
    )
    for question, answers, choices in zip(questions, answer_lists, choice_maps, strict=True):
        if choices:
            answers = [resolve_choice(question.row, answer, choices, uses_labels) for answer in answers]
        answer, *alternative_answers = dict.fromkeys(answers or [""])
        yield replace(question, answer=answer, alternative_answers=tuple(alternative_answers))


def _split_answers(question: Question, separator: str | None) -> list[str]:
    answers = [question.answer, *question.alternative_answers]
    if separator:
        answers = [answer_part.strip() for answer in answers for answer_part in answer.split(separator)]
    return [answer for answer in answers if answer]
