"""Abstentions, which are never correct, even if the reference is the word "unknown"."""

import polars as pl

ABSTENTION_TEXT = "unknown"  # the `prediction` of an abstention, whose `confidence` is null
IS_ABSTENTION = (pl.col("prediction") == ABSTENTION_TEXT) & pl.col("confidence").is_null()
