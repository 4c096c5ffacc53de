"""The question-only and shuffled-image baselines, which measure how much accuracy depends on the image."""

from collections import Counter, defaultdict

import numpy as np
import polars as pl

from ..data.accuracy import list_valid_answers
from ..data.answers import normalize_answer


def predict_from_question_only(training_rows: pl.DataFrame, rows: pl.DataFrame) -> list[str]:
    """Predict the most frequent valid training answer to each question, or overall for an unseen question.

    The prediction for a multiple-choice question is the most frequent of its choices.
    """
    counts_by_question: dict[str, Counter[str]] = defaultdict(Counter)
    overall_counts: Counter[str] = Counter()
    for question, answers in zip(training_rows["question"], list_valid_answers(training_rows), strict=True):
        counts_by_question[normalize_answer(question)].update(answers)
        overall_counts.update(answers)

    def predict_answer(question: str, choices: list[str] | None) -> str:
        counts = counts_by_question.get(normalize_answer(question), overall_counts)
        candidates = map(normalize_answer, choices) if choices else counts
        return max(candidates, key=lambda answer: (counts[answer], overall_counts[answer], answer))

    return [predict_answer(row["question"], row.get("choices")) for row in rows.iter_rows(named=True)]


def shuffle_images(rows: pl.DataFrame) -> pl.DataFrame:
    """Apply a seeded cyclic permutation to the `image` column. A single image maps to itself."""
    images = np.random.default_rng(0).permutation(rows["image"].unique().sort().to_list()).tolist()
    return rows.with_columns(pl.col("image").replace(images, images[1:] + images[:1]))
