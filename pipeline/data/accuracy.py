"""Exact-match accuracy. Training imports this module, so it must not import the other metrics."""

from collections.abc import Sequence

import polars as pl

from .answer_sets import matches_answer_set
from .answers import normalize_answer

ANSWER_TYPES = ("open", "closed")


def list_references(rows: pl.DataFrame) -> list[list[str]]:
    """Return each row's `answers` if it has any, else its `answer`."""
    answer_lists = rows["answers"].to_list() if "answers" in rows else [None] * rows.height
    return [answers or [answer] for answer, answers in zip(rows["answer"], answer_lists, strict=True)]


def list_valid_answers(rows: pl.DataFrame) -> list[list[str]]:
    """Return each row's distinct normalized references."""
    return [list(dict.fromkeys(map(normalize_answer, references))) for references in list_references(rows)]


def matches_reference(prediction: str, reference: str) -> bool:
    """Return whether the texts are equal after normalization, or list the items of one answer set."""
    is_equal = normalize_answer(prediction) == normalize_answer(reference)
    return is_equal or matches_answer_set(prediction, reference)


def compute_exact_match(rows: pl.DataFrame, predictions: Sequence[str] | pl.Series) -> pl.Series:
    """Return a boolean series named `correct`: whether each prediction matches a reference of its row."""
    is_correct = [
        any(matches_reference(prediction, reference) for reference in references)
        for references, prediction in zip(list_references(rows), predictions, strict=True)
    ]
    return pl.Series("correct", is_correct, pl.Boolean)


def compute_percentage(is_correct: pl.Series) -> float | None:
    """Return the percentage of true values, or None if the series is empty.

    No stored score is rounded: 73 of 74 is 98.6, but 98.7 after rounding to 98.65 first.
    """
    return 100 * float(is_correct.sum()) / len(is_correct) if len(is_correct) else None


def compute_accuracy(rows: pl.DataFrame, predictions: Sequence[str] | pl.Series) -> dict[str, float | None]:
    """Return `summarize_accuracy` of the exact matches."""
    return summarize_accuracy(rows, compute_exact_match(rows, predictions))


def summarize_accuracy(rows: pl.DataFrame, is_correct: pl.Series) -> dict[str, float | None]:
    """Return open, closed and overall accuracy in percent. An answer type with no rows maps to None."""
    accuracy_by_type = {
        answer_type: compute_percentage(is_correct.filter(rows["answer_type"] == answer_type))
        for answer_type in ANSWER_TYPES
    }
    return accuracy_by_type | {"overall": compute_percentage(is_correct)}
