"""Match extracted answers to references, with optional synonyms and an outside judge's verdicts."""

from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl
from tqdm import tqdm

from ..data.accuracy import list_references, matches_reference
from ..data.answers import normalize_answer
from ..data.tables.table_io import Row, normalize_id, read_rows
from ..errors import InputError
from .config import ID_ALIASES
from .extraction import extract_answer, find_choice, is_sentence
from .phrases import Synonyms, infer_yes_no, matches_phrase, normalize_plurals

# (id, normalized prediction or None for any) -> verdict
type Verdicts = Mapping[tuple[str, str | None], bool]
# (questions, sentences) -> short answers
type Reducer = Callable[[Sequence[str], Sequence[str]], list[str]]

MATCHED_COLUMNS = ("id", "question", "choices")
MAX_EXTRA_LENGTH = 100  # An answer that is longer than its reference by this many characters is no phrase.
BOOLEAN_VALUES = {
    **dict.fromkeys(("true", "yes", "1", "1.0"), True),
    **dict.fromkeys(("false", "no", "0", "0.0"), False),
}
VERDICT_VALUES = BOOLEAN_VALUES | {"correct": True, "incorrect": False}


def match_predictions(
    rows: pl.DataFrame,
    predictions: Sequence[str] | pl.Series,
    synonyms: Synonyms | None = None,
    verdicts: Verdicts | None = None,
    reduce_sentences: Reducer | None = None,
) -> pl.DataFrame:
    """Return the columns `correct` (exact match), `extracted_correct` and `normalized_prediction`.

    An exact match is always correct. For any other prediction, a verdict takes precedence over extraction.

    Args:
        rows: The questions, with `id`, `question`, `answer` and optionally `answers` and `choices`.
        synonyms: The result of `read_synonyms`.
        verdicts: The result of `read_verdicts`.
        reduce_sentences: A `SentenceReducer`, unless the system outputs only short answers.
    """
    synonyms, references = synonyms or {}, list_references(rows)
    questions = rows.select(pl.selectors.by_name(MATCHED_COLUMNS, require_all=False)).to_dicts()
    normalized_predictions, exact_matches, matches, sentences = [], [], [], {}
    # Normalization dominates the time, and its cache is bounded, so each prediction is visited once.
    for index, prediction in enumerate(tqdm(predictions, "Matching", delay=2, leave=False, disable=None)):
        normalized_predictions.append(normalize_answer(prediction))
        exact_matches.append(any(matches_reference(prediction, text) for text in references[index]))
        matches.append(exact_matches[-1])
        if matches[index] or not prediction:
            continue
        row = questions[index]
        if verdicts and (verdict := _find_verdict(verdicts, row["id"], prediction)) is not None:
            matches[index] = verdict
            continue
        answer = extract_answer(prediction, row.get("choices") or ())
        matches[index] = _matches_answer(answer, references[index], row, synonyms)
        if not matches[index] and is_sentence(answer) and (synonyms or _may_match(answer, references[index])):
            sentences[index] = answer
    if reduce_sentences and sentences:
        answers = reduce_sentences(
            [questions[index]["question"] for index in sentences], [*sentences.values()]
        )
        for index, answer in zip(sentences, answers, strict=True):
            matches[index] = _matches_answer(answer, references[index], questions[index], synonyms)
    schema = {"correct": pl.Boolean, "extracted_correct": pl.Boolean, "normalized_prediction": pl.String}
    return pl.DataFrame([exact_matches, matches, normalized_predictions], schema, orient="col")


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


def _matches_answer(answer: str, references: list[str], row: Mapping[str, Any], synonyms: Synonyms) -> bool:
    if not answer or len(answer) > max(map(len, references)) + MAX_EXTRA_LENGTH:
        return False
    question, choices = row["question"], row.get("choices") or ()
    if any(matches_reference(answer, reference) for reference in references):
        return True
    if find_choice(answer, choices):  # Two choices may differ only in the order of their items.
        return False
    normalized_references = set(map(normalize_answer, references))
    is_yes_no = not normalized_references.isdisjoint(("yes", "no"))
    if is_yes_no and infer_yes_no(answer, question) in normalized_references:
        return True
    # Without the question's words, "no X" would be reduced to "no", and "the aorta is behind X" to X.
    if is_yes_no or is_sentence(answer):
        question = ""
    matching_texts = {
        normalize_answer(text)
        for text in (*references, *choices)
        if matches_phrase(answer, text, question, synonyms)
    }
    return bool(matching_texts) and matching_texts <= normalized_references


def _may_match(sentence: str, references: list[str]) -> bool:
    """Return False if no span of `sentence` can match a reference, so that the model need not read it."""
    words = normalize_plurals(" ".join(references)).split()
    letters = normalize_plurals(sentence).replace(" ", "")
    return any(word in ("yes", "no") or word in letters for word in words)
