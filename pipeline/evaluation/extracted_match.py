"""Match extracted answers to references, with optional synonyms and an outside judge's verdicts."""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from ..data.accuracy import compute_exact_match
from ..data.answers import normalize_answer
from ..data.tables.table_io import Row, normalize_id, read_rows
from ..errors import InputError
from .extraction import extract_answer, find_choice
from .implied_answers import infer_yes_no, normalize_plurals

type Synonyms = Mapping[str, str]  # normalized synonym -> canonical answer
type Verdicts = Mapping[
    tuple[str, str | None], bool
]  # (id, normalized prediction or None for any) -> verdict

MATCHED_COLUMNS = ("id", "question", "answer", "answers", "choices")
MIN_EXTRA_WORDS = 4  # An answer that is this much longer than its reference is reported as prose.
ID_ALIASES = ("question_id", "qid")
VERDICT_VALUES = {
    **dict.fromkeys(("true", "yes", "1", "1.0", "correct"), True),
    **dict.fromkeys(("false", "no", "0", "0.0", "incorrect"), False),
}
# A comma between digits is part of a number: 1,000.
LIST_SEPARATOR_PATTERN = re.compile(r"(?<!\d),|,(?!\d)|[;&\n]|\band\b(?!/)", re.IGNORECASE)


def compute_extracted_match(
    rows: pl.DataFrame,
    predictions: Sequence[str] | pl.Series,
    synonyms: Synonyms | None = None,
    verdicts: Verdicts | None = None,
) -> pl.Series:
    """Return a boolean series named `extracted_correct`: whether each extracted answer is a valid answer.

    An exact match is always correct. For any other prediction, a verdict takes precedence over extraction.

    Args:
        rows: The questions, with `id`, `answer` and optionally `question`, `answers` and `choices`.
        synonyms: The result of `read_synonyms`.
        verdicts: The result of `read_verdicts`.
    """

    def is_correct(row: Mapping[str, Any], prediction: str) -> bool:
        if (verdict := _find_verdict(verdicts or {}, row["id"], prediction)) is not None:
            return verdict
        choices, references = row.get("choices") or (), row.get("answers") or [row["answer"]]
        answer = extract_answer(prediction, choices)
        normalized_references = set(map(normalize_answer, references))
        if normalize_answer(answer) in normalized_references:
            return True
        if find_choice(answer, choices):  # Two choices may differ only in the order of their items.
            return False
        if infer_yes_no(answer, row.get("question") or "") in normalized_references:
            return True
        items = _list_canonical_items(answer, synonyms or {})
        return bool(items) and any(
            items == _list_canonical_items(text, synonyms or {}) for text in references
        )

    questions = rows.select(pl.selectors.by_name(MATCHED_COLUMNS, require_all=False))
    results = zip(compute_exact_match(rows, predictions), questions.to_dicts(), predictions, strict=True)
    matches = [is_exact or is_correct(row, prediction) for is_exact, row, prediction in results]
    return pl.Series("extracted_correct", matches, pl.Boolean)


def describe_unextracted_answers(scored_rows: pl.DataFrame, verdicts: Verdicts) -> str | None:
    """Return a warning if incorrect predictions without a verdict are still prose after extraction.

    Args:
        scored_rows: The result of `EvaluationSet.score_rows`.
    """
    row_count = sum(
        len(extract_answer(row["prediction"], row["choices"] or ()).split())
        >= len(row["answer"].split()) + MIN_EXTRA_WORDS
        for row in scored_rows.filter(~pl.col("extracted_correct")).iter_rows(named=True)
        if _find_verdict(verdicts, row["id"], row["prediction"]) is None
    )
    if not row_count:
        return None
    return (
        f"{row_count:,} of {scored_rows.height:,} predictions are sentences with no extractable answer, and "
        "count as incorrect, so extracted_accuracy may be too low. Prompt for a short answer or <answer> "
        "tags, or supply a judge's verdicts."
    )


def read_synonyms(file: Path) -> Synonyms:
    """Read a table with the columns `answer` and `synonym`, one pair in each row.

    Raises:
        InputError: If the table is empty, or a synonym belongs to two different answers.
    """
    synonyms: dict[str, str] = {}
    for row in read_rows(file, ["answer", "synonym"]):
        answer, synonym = row.get_required_text("answer"), row.get_required_text("synonym")
        answer = synonyms.setdefault(normalize_answer(answer), answer)
        if (previous_answer := synonyms.setdefault(normalize_answer(synonym), answer)) != answer:
            raise row.create_error(
                f'"{synonym}" cannot mean "{answer}", because an earlier row makes it mean '
                f'"{previous_answer}". Remove one row, or use the same answer in both.'
            )
    if not synonyms:
        raise InputError(f"{file}: has no rows. Add one row per synonym, with its answer.")
    return synonyms


def read_verdicts(file: Path, valid_ids: Collection[str]) -> Verdicts:
    """Read a judge's table with the columns `id`, `verdict` and optionally `prediction`.

    With a `prediction` column, a verdict applies only to that prediction, so one table can judge several
    systems. A row with an empty `verdict` is skipped.

    Raises:
        InputError: If an id is not in `valid_ids`, two verdicts conflict, or there is no verdict.
    """
    verdicts: dict[tuple[str, str | None], bool] = {}
    for row in read_rows(file, ["id", "verdict"], aliases={"id": ID_ALIASES}):
        if (row_id := find_row_id(row, valid_ids)) is None:
            raise row.create_error(f'"{row.get_text("id")}" is not the id of a question in the dataset.')
        if (verdict := row.get_mapped_value("verdict", VERDICT_VALUES)) is None:
            continue
        prediction = normalize_answer(row.get_text("prediction")) if row.has_column("prediction") else None
        if verdict and prediction == "":
            raise row.create_empty_cell_error("prediction")
        if verdicts.setdefault((row_id, prediction), verdict) != verdict:
            raise row.create_error(f'conflicting verdicts for the id "{row_id}". Remove one of the rows.')
    if not verdicts:
        raise InputError(
            f"{file}: has no verdicts. Add one row per judged question, with its id and verdict."
        )
    return verdicts


def find_row_id(row: Row, valid_ids: Collection[str]) -> str | None:
    """Return the element of `valid_ids` that the `id` cell of `row` denotes, or None."""
    row_id = normalize_id(row.get_required_text("id"))
    # The CSV of `kgvqa ask` has an apostrophe before an id such as -1.
    return next((name for name in (row_id, row_id.removeprefix("'")) if name in valid_ids), None)


def _find_verdict(verdicts: Verdicts, row_id: str, prediction: str) -> bool | None:
    return verdicts.get((row_id, normalize_answer(prediction)), verdicts.get((row_id, None)))


def _list_canonical_items(answer: str, synonyms: Synonyms) -> list[str]:
    """Split `answer` into list items, and return them sorted, without synonyms or plurals."""
    items = map(
        normalize_answer, LIST_SEPARATOR_PATTERN.split(synonyms.get(normalize_answer(answer), answer))
    )
    return sorted(normalize_plurals(synonyms.get(item, item)) for item in items if item)
