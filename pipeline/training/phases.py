"""The networks that fine-tuning saves for one split, and the rows that train each."""

import polars as pl

from ..data.answers import normalize_answer

FINAL = "final"
SELECTION = "selection"  # only under `refit`: the network that has not trained on the validation rows


def select_training_rows(rows: pl.DataFrame, includes_validation: bool) -> pl.DataFrame:
    """Return the rows to fit on, each with its answer's most frequent spelling: `yes` and `Yes.` are one."""
    rows = rows.filter(pl.col("part").is_in(["train", "validation"] if includes_validation else ["train"]))
    normalized_answer = pl.col("answer").map_elements(normalize_answer, pl.String)
    rows = rows.with_columns(pl.col("answer").str.replace_all(r"\s+", " "), normalized=normalized_answer)
    return rows.with_columns(pl.col("answer").mode().min().over("normalized")).drop("normalized")
