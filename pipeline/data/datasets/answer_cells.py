"""Read the answer cell of a user's table, which may be a list or contain a reasoning model's markup."""

import re
from typing import NamedTuple

from ..answers import normalize_answer
from ..tables.table_io import Row, normalize_column_name

# A list of strings in a CSV cell. Under `answer`, a list of numbers stays text, since it may be a box.
STRING_LIST_PATTERN = re.compile(r"""\[\s*(?:['"].*['"]\s*)?\]""", re.DOTALL)
REASONING_END_PATTERN = re.compile(r"</(?:think|thinking|reasoning)>", re.IGNORECASE)
ANSWER_START_PATTERN = re.compile(r"<answer>|<\|begin_of_box\|>", re.IGNORECASE)
ANSWER_END_PATTERN = re.compile(r"</answer>|<\|end_of_box\|>", re.IGNORECASE)
BOXED_PATTERN = re.compile(r"\\boxed\{(?:\\text\{([^{}]*)\}|([^{}]*))\}")


class AnswerCell(NamedTuple):
    """The non-empty texts of an answer cell.

    Attributes:
        is_ambiguous: Whether the cell is a list that could be either alternatives or one answer.
    """

    texts: list[str]
    is_list: bool = False
    is_ambiguous: bool = False

    def split_texts(self, separator: str | None) -> list[str]:
        parts = (part for text in self.texts for part in (text.split(separator) if separator else [text]))
        return [part.strip() for part in parts if part.strip()]


def read_answer_cell(row: Row) -> AnswerCell:
    is_plural_column = normalize_column_name(row.get_column_name("answer")) == "answers"
    value = row.get_value("answer")
    if isinstance(value, str) and (
        STRING_LIST_PATTERN.fullmatch(value.strip()) or (is_plural_column and value.startswith("["))
    ):
        value = row.get_collection("answer")
    texts = []
    for element in value if isinstance(value, list) else [value]:
        # VQAv2 stores each answer as {"answer": ..., "answer_confidence": ...}.
        if isinstance(element, dict):
            element = element.get("answer", element)
        if text := remove_answer_markup(row, row.convert_to_text(element, "answer")):
            texts.append(text)
    is_list = isinstance(value, list)
    is_ambiguous = is_list and not is_plural_column and len(set(map(normalize_answer, texts))) != 1
    return AnswerCell(texts, is_list, is_ambiguous)


def remove_answer_markup(row: Row, text: str) -> str:
    """Return the content of the `<answer>` tag or `\\boxed{}` in `text`, without any reasoning block."""
    text = REASONING_END_PATTERN.split(text)[-1]
    tagged_texts = [ANSWER_END_PATTERN.split(part)[0] for part in ANSWER_START_PATTERN.split(text)[1:]]
    answers = {part.strip() for part in tagged_texts} - {""} if tagged_texts else {text.strip()}
    answers = {
        "".join(groups).strip() for answer in answers for groups in BOXED_PATTERN.findall(answer)
    } or answers
    if len(answers) > 1:
        raise row.create_error("the answer has several different tagged answers. Keep one, or use a list.")
    return next(iter(answers), "")
