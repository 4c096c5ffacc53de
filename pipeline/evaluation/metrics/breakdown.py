"""Accuracy broken down by answer type, content type or any column, and the concentration of predictions."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from ...data.accuracy import ANSWER_TYPES, compute_percentage
from ..bootstrap import compute_bootstrap_interval, get_cluster_keys


def compute_accuracy_intervals(rows: pl.DataFrame) -> dict[str, list[float] | None]:
    """Return the 95% confidence intervals of open, closed and overall accuracy."""
    subsets = {answer_type: rows.filter(answer_type=answer_type) for answer_type in ANSWER_TYPES}
    return {
        name: compute_bootstrap_interval(get_cluster_keys(subset), subset["correct"])
        for name, subset in (subsets | {"overall": rows}).items()
    }


def compute_content_type_accuracy(rows: pl.DataFrame) -> dict[str, dict[str, Any]]:
    """Return the question count and accuracy of each non-null content type."""
    groups = (
        rows.drop_nulls("content_type").sort("content_type").group_by("content_type", maintain_order=True)
    )
    return {
        content_type: {"questions": group.height, "accuracy": compute_percentage(group["correct"])}
        for (content_type,), group in groups
    }


def compute_group_accuracy(rows: pl.DataFrame, values_by_id: Mapping[str, str]) -> dict[str, dict[str, Any]]:
    """Return the question count, both accuracies and their 95% intervals for each value, sorted by value."""
    rows = rows.with_columns(cluster=get_cluster_keys(rows), value=pl.col("id").replace_strict(values_by_id))
    # Zero padding sorts integers numerically.
    values = sorted(rows["value"].unique(), key=lambda value: value.zfill(20) if value.isdecimal() else value)
    scores: dict[str, dict[str, Any]] = {}
    for value in values:
        group = rows.filter(value=pl.lit(value))
        scores[value] = {"questions": group.height}
        for prefix in ("", "extracted_"):
            is_correct = group[f"{prefix}correct"]
            scores[value][f"{prefix}accuracy"] = compute_percentage(is_correct)
            scores[value][f"{prefix}interval"] = compute_bootstrap_interval(group["cluster"], is_correct)
    return scores


def compute_top_prediction_share(rows: pl.DataFrame) -> float | None:
    """Return the percentage of questions that received the most frequent prediction."""
    predictions = rows["normalized_prediction"]
    return compute_percentage(predictions == predictions.mode().first())
