"""Read the choices of a multiple-choice row, and resolve answers that are given as labels."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import product
from string import ascii_lowercase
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


class ChoiceMatch(NamedTuple):
    """The choice that an answer selects when parsed as a label, and when parsed as a choice's text."""

    by_label: str | None
    by_text: str | None


def read_choices(row: Row) -> dict[str, str]:
    """Return the non-empty choices of `row` by lowercase label, without label prefixes such as "A: "."""
    choices = {label: normalize_text(text) for label, text in _read_raw_choices(row).items() if text}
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
    if len(choices) == 1:
        raise row.create_error("only one choice. Specify at least two, or none.")
    return choices


def match_choice(answer: str, choices: Mapping[str, str]) -> ChoiceMatch:
    answer = normalize_text(answer)
    key = normalize_answer(answer)
    equivalent_choices = [text for text in choices.values() if normalize_answer(text) == key]
    by_text = answer if answer in equivalent_choices else next(iter(equivalent_choices), None)
    match = LABELED_TEXT_PATTERN.fullmatch(answer)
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
    choices_text = "; ".join(f"{label.upper()}: {text}" for label, text in choices.items())
    raise row.create_error(
        f'the answer "{answer}" is not one of the choices ({choices_text}). Use a label or text.'
    )


def _read_raw_choices(row: Row) -> dict[str, str]:
    if row.has_column("choices"):
        collection = row.get_collection("choices")
        if isinstance(collection, list):
            labels = (*LETTER_LABELS, *map(str, range(len(LETTER_LABELS) + 1, len(collection) + 1)))
            collection = dict(zip(labels, collection, strict=False))
        return {
            str(label).lower(): row.convert_to_text(text, "choices") for label, text in collection.items()
        }
    columns = _find_choice_columns(tuple(row.cells), tuple(row.column_names.values()))
    return {label: row.get_text(column) for label, column in columns.items()}


@lru_cache(maxsize=64)
def _find_choice_columns(keys: tuple[str, ...], assigned_names: tuple[str, ...]) -> dict[str, str]:
    """Return columns such as `Choice A`, `option_1` or `A` by label, excluding `assigned_names`."""
    available_keys = set(keys) - set(map(normalize_column_name, assigned_names))
    for prefix, labels in CHOICE_COLUMN_SERIES:
        columns = {label: prefix + label for label in labels if prefix + label in available_keys}
        if labels[0] in columns and labels[1] in columns:
            return columns
    return {}
