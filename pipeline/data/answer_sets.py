"""Represent and match answer sets: answers that consist of several items, in any order.

A row's `answer` is the text of the set, which is the training target. Its `answers` has the set as a JSON
array, so the set is preserved in every table that has the references, including predictions and exports.
"""

import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache

from .answers import normalize_answer

EMPTY_SET_TEXT = "none"
# The comma of "1,000" and the "and" of "and/or" are not separators.
SEPARATOR_PATTERN = re.compile(r"(?<!\d),|,(?!\d{3}\b)|[;&|\n]|\band\b(?!/)", re.IGNORECASE)

type Segments = tuple[str, ...]  # the normalized text between separators


def sort_items(items: Iterable[str]) -> list[str]:
    """Return one spelling of each distinct item, in an order that is independent of the order of `items`."""
    spellings = {normalize_answer(item): item for item in sorted(items, reverse=True)}
    return [spellings[key] for key in sorted(spellings)]


def format_set_text(items: Iterable[str]) -> str:
    """Return the value of `answer` for the set of `items`."""
    return ", ".join(sort_items(items)) or EMPTY_SET_TEXT


def format_set_references(items: Iterable[str]) -> list[str]:
    """Return the value of `answers` for the set of `items`."""
    items = sort_items(items)
    if len(items) > 1:
        return [json.dumps(items, ensure_ascii=False)]
    return items or [EMPTY_SET_TEXT, "[]"]


def list_displayed_answers(references: Iterable[str]) -> list[str]:
    """Return `references` without the JSON form of a set, whose text is the row's `answer`."""
    return [reference for reference in references if reference != "[]" and not _parse_set(reference)]


def matches_answer_set(prediction: str, reference: str) -> bool:
    """Return whether `reference` is a set, and `prediction` lists each of its items once and nothing else."""
    return bool(items := _parse_set(reference)) and _is_permutation(_split_segments(prediction), items)


@lru_cache(maxsize=2**12)
def _parse_set(reference: str) -> tuple[Segments, ...]:
    """Return the items of `reference` if it is a JSON array of strings, else an empty tuple."""
    if reference.startswith('["'):
        with suppress(ValueError, RecursionError):
            items = json.loads(reference)
            if all(isinstance(item, str) for item in items):
                return tuple(map(_split_segments, items))
    return ()


def _split_segments(text: str) -> Segments:
    # A list's brackets and quotes are removed first, because an article is recognized only at the start.
    segments = (segment.strip("[]\"'. \t\r") for segment in SEPARATOR_PATTERN.split(text))
    return tuple(normalize_answer(segment) for segment in segments if segment)


def _is_permutation(segments: Segments, items: Sequence[Segments]) -> bool:
    """Return whether `segments` is a concatenation of all `items`. An item may contain separators."""
    if sorted(segments) != sorted(segment for item in items for segment in item):
        return False
    states = {(0, frozenset(range(len(items))))}  # the number of matched segments, and the unmatched items
    for _ in items:
        states = {
            (end, unmatched_indices - {index})
            for start, unmatched_indices in states
            for item, index in {items[index]: index for index in sorted(unmatched_indices)}.items()
            if segments[start : (end := start + len(item))] == item
        }
    return bool(states)
