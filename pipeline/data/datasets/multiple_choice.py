"""Read the choices of a multiple-choice row, and resolve answers that are given as labels."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import product, starmap
from string import ascii_lowercase, ascii_uppercase
from typing import NamedTuple

from ..answers import normalize_answer
from ..tables.table_io import Row, normalize_column_name, normalize_text

LETTER_LABELS = tuple(ascii_lowercase)
NUMBER_LABELS = tuple(str(number) for number in range(27))
CHOICE_COLUMN_SERIES = (
    *product(("choice", "option"), (LETTER_LABELS, NUMBER_LABELS, NUMBER_LABELS[1:])),
    ("", LETTER_LABELS[:8]),
)
# Matches "B", "(B)", "B.", "B: Spleen" and "B) Spleen", but not "1.5 cm" or "1:2".
LABELED_TEXT_PATTERN = re.compile(
    r"\(?(?P<label>[A-Za-z]|\d+)(?:(?P<separator>[.:)]+)(?!(?<=\d.)\d)\s*(?P<text>.*))?"
)
ANSWER_PREFIX_PATTERN = re.compile(r"^(?:the )?(?:correct |final )?answer(?: is:?|:) ?", re.IGNORECASE)
# A capital letter that is a word of its own, but not the article of "A mass" or the X of "X-ray".
LABEL_MENTION_PATTERN = re.compile(r"(?:^|(?<=[\s(,;#|*]))(?!A [a-z])[A-H](?![\w-])|^[a-h]$")
# The label A at the start of the text, or after the end of a sentence or a line.
FIRST_LABEL_PATTERN = re.compile(
    r"(?:^|(?<=[?:\n])|(?<=\.\s))\s{0,8}(?i:(?:options|choices)(?: are)?:?\s{0,8})?(?:[*-] )?"
    r"(?P<opening>\(?)(?P<letter>A|a(?=\)))(?P<closing>[).:])"
)
# The end of the last choice: a line break, or the start of an instruction to the model.
INSTRUCTION_PATTERN = re.compile(r"\n|\s(?=(?:Answer|Choose|Output|Please|Respond|Select)[ :])")
COLLECTION_PATTERN = re.compile(r"""[\[{]\s*(?:['"\d-].*)?[\]}]""", re.DOTALL)


class ChoiceMatch(NamedTuple):
    """The choice that an answer selects when parsed as a label, and when parsed as a choice's text."""

    by_label: str | None
    by_text: str | None


class InlineChoices(NamedTuple):
    """A question's text without its choices, and the choices by lowercase label."""

    question: str
    choices: dict[str, str]


def read_table_choices(
    rows: Sequence[Row], answers: Sequence[str], is_explicit: bool
) -> list[dict[str, str]]:
    """Return the non-empty choices of each row by lowercase label, without label prefixes such as "A: ".

    A column named `options`, `A` or `B`, or text in `choices`, may be unrelated data. It contains choices
    only if most rows with a value look like multiple-choice questions.

    Args:
        answers: The first answer of each row, or "" if it has none.
        is_explicit: Whether `columns` names the column of the choices.
    """
    raw_choices = [_read_raw_choices(row, is_explicit) for row in rows]
    choice_maps = [_remove_label_prefixes(choices) for choices, _ in raw_choices]
    candidates = [(choices, answer) for choices, answer in zip(choice_maps, answers, strict=True) if choices]
    candidates = [(choices, answer) for choices, answer in candidates if answer] or candidates
    is_certain = any(choices and is_certain for choices, is_certain in raw_choices)
    if not is_certain and 2 * sum(starmap(_is_multiple_choice, candidates)) <= len(candidates):
        return [{}] * len(rows)
    for row, choices in zip(rows, choice_maps, strict=True):
        if len(choices) == 1:
            raise row.create_error("only one choice. Specify at least two, or none.")
    return choice_maps


def find_inline_choices(row: Row, text: str) -> InlineChoices | None:
    """Parse the choices at the end of a question, such as "Which organ? A) Liver B) Spleen"."""
    if not (first_label := FIRST_LABEL_PATTERN.search(text)):
        return None
    opening, closing = re.escape(first_label["opening"]), re.escape(first_label["closing"])
    letters = ascii_lowercase if first_label["letter"].islower() else ascii_uppercase
    remainder = text[first_label.end() :].strip()
    # If each choice starts a line, a label inside a line is text.
    has_lines = re.search(rf"\n[\s*-]*{opening}{letters[1]}{closing}", remainder)
    boundary = r"\n[ \t*-]*" if has_lines else r"[\s,;](?:or )?"
    texts = []
    for letter in letters[1:]:
        choice, *following_texts = re.split(rf"{boundary}{opening}{letter}{closing}", remainder)
        if len(following_texts) > 1:
            raise row.create_error(
                f'the question has the label "{letter}" twice. Put its choices in a `choices` column.'
            )
        if not following_texts:
            break
        texts.append(choice)
        remainder = following_texts[0].strip()
    last_choice, *instructions = INSTRUCTION_PATTERN.split(remainder, maxsplit=1)
    texts = [normalize_text(choice).rstrip(",; ") for choice in (*texts, last_choice)]
    question = normalize_text(" ".join([text[: first_label.start()], *instructions]))
    if len(texts) < 2 or not all(texts):
        return None
    return InlineChoices(question, dict(zip(LETTER_LABELS, texts, strict=False)))


def refers_to_choice(answer: str, choices: Mapping[str, str]) -> bool:
    """Return whether `answer` is the text of a choice, or contains a label, which may be invalid."""
    return any(match_choice(answer, choices)) or bool(LABEL_MENTION_PATTERN.search(answer))


def format_choices(choices: Mapping[str, str]) -> str:
    return " ".join(f"{label.upper()}) {text}" for label, text in choices.items())


def match_choice(answer: str, choices: Mapping[str, str]) -> ChoiceMatch:
    answer = normalize_text(answer)
    key = normalize_answer(answer)
    equivalent_choices = [text for text in choices.values() if normalize_answer(text) == key]
    by_text = answer if answer in equivalent_choices else next(iter(equivalent_choices), None)
    match = LABELED_TEXT_PATTERN.fullmatch(ANSWER_PREFIX_PATTERN.sub("", answer))
    by_label = choices.get(match["label"].lower()) if match else None
    if match and by_label and match["text"] and normalize_answer(match["text"]) != normalize_answer(by_label):
        by_label = None
    return ChoiceMatch(by_label, by_text)


def infer_uses_labels(matches: Sequence[ChoiceMatch]) -> bool | None:
    """Return whether a table's answers are choice labels, or None if `matches` is inconclusive."""
    has_labels = any(match.by_label and not match.by_text for match in matches)
    has_texts = any(match.by_text and not match.by_label for match in matches)
    return has_labels if has_labels != has_texts else None


def resolve_choice(row: Row, answer: str, choices: Mapping[str, str], uses_labels: bool | None) -> str:
    """Return the text of the choice that `answer` selects.

    Args:
        uses_labels: Whether an answer that is one choice's label and another's text is parsed as a label.
    """
    by_label, by_text = match_choice(answer, choices)
    if by_label and by_text and by_label != by_text:
        if uses_labels is None:
            raise row.create_error(
                f'the answer "{answer}" is both a choice and the label of the choice "{by_label}". '
                f'Write the label and the text, such as "{answer}: {by_label}".'
            )
        return by_label if uses_labels else by_text
    if choice := by_label or by_text:
        return choice
    raise row.create_error(
        f'the answer "{answer}" is not one of the choices ({format_choices(choices)}). Use a label or text.'
    )


def _is_multiple_choice(choices: Mapping[str, str], answer: str) -> bool:
    """Return whether `choices` are distinct, and `answer` is empty, an index or refers to one of them."""
    if not 1 < len(choices) == len(set(map(normalize_answer, choices.values()))):
        return False
    is_index = answer in NUMBER_LABELS[: len(choices) + 1] and not any(map(_is_number, choices.values()))
    first_answer = re.split("[#;|/]", answer)[0]  # `answer_separator` is unknown for an unlabeled table
    return (
        not answer or is_index or refers_to_choice(answer, choices) or refers_to_choice(first_answer, choices)
    )


def _is_number(text: str) -> bool:
    return text.replace(".", "", 1).isdecimal()


def _remove_label_prefixes(raw_choices: Mapping[str, str]) -> dict[str, str]:
    choices = {label: normalize_text(text) for label, text in raw_choices.items() if text}
    prefixes = {
        label: match
        for label, text in choices.items()
        if (match := LABELED_TEXT_PATTERN.fullmatch(text))
        and match["label"].lower() == label
        and match["text"]
    }
    for label, match in prefixes.items():
        # The "C." of "C. difficile" is a label only if every choice has one.
        if match["separator"] != "." or len(prefixes) == len(choices):
            choices[label] = match["text"]
    return choices


def _read_raw_choices(row: Row, is_explicit: bool) -> tuple[dict[str, str], bool]:
    """Return the possible choices of `row`, and whether their column can only contain choices."""
    cell = row.get_value("choices")
    if isinstance(cell, str) and (inline_choices := find_inline_choices(row, cell)):
        return inline_choices.choices, is_explicit
    is_literal = isinstance(cell, str) and COLLECTION_PATTERN.fullmatch(cell.strip())
    if is_explicit or is_literal or isinstance(cell, list | dict):
        collection = row.get_collection("choices")
        is_list = isinstance(collection, list)
        if isinstance(collection, list):
            labels = (*LETTER_LABELS, *map(str, range(len(LETTER_LABELS) + 1, len(collection) + 1)))
            collection = dict(zip(labels, collection, strict=False))
        is_certain = is_explicit or (row.get_column_name("choices") == "choices" and is_list)
        cells = {str(label).lower(): choice for label, choice in collection.items()}
    else:
        columns = _find_choice_columns(tuple(row.cells), tuple(row.column_names.values()))
        is_certain = any(label != column for label, column in columns.items())
        cells = {label: row.get_value(column) for label, column in columns.items()}
    if not is_certain and any(isinstance(cell, list | dict | bytes) for cell in cells.values()):
        return {}, False
    return {label: row.convert_to_text(cell, "choices") for label, cell in cells.items()}, is_certain


@lru_cache(maxsize=64)
def _find_choice_columns(keys: tuple[str, ...], assigned_names: tuple[str, ...]) -> dict[str, str]:
    """Return columns such as `Choice A`, `option_1` or `A` by label, excluding `assigned_names`."""
    available_keys = set(keys) - set(map(normalize_column_name, assigned_names))
    for prefix, labels in CHOICE_COLUMN_SERIES:
        columns = {label: prefix + label for label in labels if prefix + label in available_keys}
        if labels[0] in columns and labels[1] in columns:
            return columns
    return {}
