"""A cluster bootstrap over patients or images, because errors within one patient or image are correlated."""

import numpy as np
import polars as pl

RESAMPLE_COUNT = 4000
RESAMPLE_BATCH_SIZE = 100
MIN_CLUSTER_COUNT = 10  # with fewer, a 95% interval misses the true value 10% of the time or more
NO_INTERVAL_TEXT = f"no interval: it requires at least {MIN_CLUSTER_COUNT} patients or images"


def get_cluster_keys(rows: pl.DataFrame) -> pl.Series:
    """Return each row's resampling unit: its `patient`, else that of its image, else its `image`."""
    patient = pl.col("patient").cast(pl.String)
    patient = patient.fill_null(patient.min().over("image"))
    return rows.select(pl.coalesce("patient:" + patient, "image:" + pl.col("image"))).to_series()


def compute_bootstrap_interval(cluster_keys: pl.Series, values: pl.Series) -> list[float] | None:
    """Return the 95% percentile interval of the mean of `values`, in percent, or None for few clusters."""
    if cluster_keys.n_unique() < MIN_CLUSTER_COUNT:
        return None
    return np.percentile(_resample_means(cluster_keys, values), [2.5, 97.5]).tolist()


def compute_p_value(cluster_keys: pl.Series, differences: pl.Series) -> float:
    """Return the two-sided p-value for the null hypothesis that the mean of `differences` is zero."""
    means = _resample_means(cluster_keys, differences)
    tail_count = min(int((means <= 0).sum()), int((means >= 0).sum()))
    return min(1.0, 2 * (1 + tail_count) / (1 + RESAMPLE_COUNT))


def _resample_means(cluster_keys: pl.Series, values: pl.Series) -> np.ndarray:
    """Return the mean of `values`, in percent, for each of `RESAMPLE_COUNT` resamples of the clusters."""
    rows = pl.DataFrame({"key": cluster_keys, "value": values.cast(pl.Float64)})
    clusters = rows.group_by("key").agg(pl.col("value").sum(), pl.len()).sort("key")
    sums, counts = clusters["value"].to_numpy(), clusters["len"].to_numpy()
    rng = np.random.default_rng(0)
    index_batches = (
        rng.integers(clusters.height, size=(RESAMPLE_BATCH_SIZE, clusters.height))
        for _ in range(RESAMPLE_COUNT // RESAMPLE_BATCH_SIZE)
    )
    return 100 * np.concatenate([sums[indices].sum(1) / counts[indices].sum(1) for indices in index_batches])
