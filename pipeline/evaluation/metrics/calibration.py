"""Expected calibration error, and the bins of a reliability diagram."""

from typing import Any

import polars as pl

BIN_COUNT = 10


def compute_calibration_metrics(rows: pl.DataFrame) -> dict[str, Any] | None:
    """Return the error and each bin's confidence and accuracy, in percent, or None without confidences.

    Rows with a null confidence are skipped.
    """
    if "confidence" not in rows or (rows := rows.drop_nulls("confidence")).is_empty():
        return None
    bins = (
        rows.select("confidence", accuracy="correct")
        .group_by(bin=(pl.col("confidence") * BIN_COUNT).floor().clip(upper_bound=BIN_COUNT - 1))
        .agg(pl.col("confidence", "accuracy").mean() * 100, questions=pl.len())
        .sort("bin")
        .drop("bin")
    )
    error = ((bins["confidence"] - bins["accuracy"]).abs() * bins["questions"]).sum() / rows.height
    return {"error": error, "bins": bins.to_dicts()}
