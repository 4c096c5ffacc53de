"""Detect near-duplicate images by comparing small grayscale thumbnails (signatures).

Resizing and re-encoding change every thumbnail pixel slightly, whereas similar but distinct scans, such as
adjacent CT slices, differ strongly in at least one pixel. The criterion is therefore the maximum absolute
difference. A mean difference or a correlation would be dominated by the background that such scans share.

No function enumerates duplicate pairs, since n copies of one image form n² of them.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import polars as pl
from PIL import Image

SIGNATURE_SIZE = 32
MAX_RELATIVE_DIFFERENCE = 0.06  # as a fraction of the thumbnails' intensity range
BLOCK_SIZE = 4
MAX_BLOCK_RMS_DIFFERENCE = 4  # between the means of BLOCK_SIZE x BLOCK_SIZE pixels, in gray levels
GRAY_LEVELS = 256
MIN_INDEXED_COUNT = 32  # fewer signatures are compared directly
FIRST_BATCH_SIZE = 256
PREFILTER_CHUNK_SIZE = 1024
# Candidates are filtered on these slices of the pixels, ordered by selectivity, before a full comparison.
FILTER_SLICES = (slice(1, 4), slice(4, 16), slice(16, 64))


class SignatureIndex:
    """An inverted index from (pixel, gray level) to signatures, for exact duplicate search.

    A duplicate is within tolerance of the query at every pixel, so a search reads only the signatures that
    match at the query's most selective pixel. Among similar images, the query is an outlier at that pixel.
    """

    def __init__(self, signatures: Sequence[bytes]) -> None:
        self._build_index(_stack_signatures(signatures), np.arange(len(signatures)))

    def has_duplicate(self, signature: bytes) -> bool:
        return any(rows.size for rows in self._search(signature))

    def pop_duplicates(self, signature: bytes) -> list[int]:
        """Remove the duplicates of `signature`, and return their indices in the constructor's argument."""
        rows = [row for batch in self._search(signature) for row in batch.tolist()]
        indices = self._indices[rows].tolist()
        self._is_active[rows] = False
        self._active_count -= len(rows)
        if self._active_count < len(self._pixels) / 2:  # compacting at half keeps the total cost linear
            self._build_index(self._pixels[self._is_active], self._indices[self._is_active])
        return indices

    def _build_index(self, pixels: np.ndarray, indices: np.ndarray) -> None:
        self._pixels, self._indices = pixels, indices
        self._is_active, self._active_count = np.ones(len(pixels), bool), len(pixels)
        self._sorted_rows: dict[int, np.ndarray] = {}  # pixel: rows sorted by gray level, computed on demand
        if len(pixels) >= MIN_INDEXED_COUNT:
            # [pixel, level] is the number of rows whose gray level at that pixel is less than `level`.
            histograms = [np.bincount(column, minlength=GRAY_LEVELS) for column in pixels.T]
            self._offsets = np.pad(np.cumsum(histograms, axis=1, dtype=np.int32), ((0, 0), (1, 0)))

    def _search(self, signature: bytes) -> Iterator[np.ndarray]:
        """Yield batches of the active rows that duplicate `signature`."""
        query = np.frombuffer(signature, np.uint8).astype(np.int16)
        for rows in self._find_candidates(query):
            if rows.size:
                yield rows[_is_duplicate(query, self._pixels[rows])]

    def _find_candidates(self, query: np.ndarray) -> Iterator[np.ndarray]:
        """Yield a superset of the duplicates, in batches of growing size so that a caller can stop early."""
        if len(self._pixels) < MIN_INDEXED_COUNT:
            yield np.flatnonzero(self._is_active)
            return
        # A duplicate's intensity range exceeds the query's by at most twice the tolerance.
        max_range = min(np.ptp(query) / (1 - 2 * MAX_RELATIVE_DIFFERENCE), GRAY_LEVELS - 1)
        tolerance = int(MAX_RELATIVE_DIFFERENCE * max_range + 1e-6)
        row_starts = np.arange(0, self._offsets.size, GRAY_LEVELS + 1)
        starts = self._offsets.take(row_starts + np.maximum(query - tolerance, 0))
        stops = self._offsets.take(row_starts + np.minimum(query + tolerance + 1, GRAY_LEVELS))
        pixel_order = np.argsort(stops - starts)
        pixel = int(pixel_order[0])
        if pixel not in self._sorted_rows:
            self._sorted_rows[pixel] = np.argsort(self._pixels[:, pixel], stable=True).astype(np.int32)
        candidates, batch_size = self._sorted_rows[pixel][starts[pixel] : stops[pixel]], FIRST_BATCH_SIZE
        while candidates.size:
            rows, candidates, batch_size = candidates[:batch_size], candidates[batch_size:], batch_size * 8
            rows = rows[self._is_active[rows]]
            for filter_slice in FILTER_SLICES:
                if rows.size:
                    columns = pixel_order[filter_slice, None]
                    rows = rows[np.abs(self._pixels[rows, columns] - query[columns]).max(axis=0) <= tolerance]
            yield rows


def compute_signature(image: Image.Image) -> bytes:
    """Return a grayscale thumbnail that is robust to resizing and re-encoding."""
    return image.convert("L").resize((SIGNATURE_SIZE, SIGNATURE_SIZE), Image.Resampling.BICUBIC).tobytes()


def find_duplicates(queries: pl.DataFrame, targets: pl.DataFrame) -> pl.DataFrame:
    """Return the rows of the image index `queries` that have a duplicate in the image index `targets`."""
    index = SignatureIndex(targets["signature"].drop_nulls().to_list())
    queries = _prefilter_queries(queries, targets)
    mask = [index.has_duplicate(signature) for signature in queries["signature"]]
    return queries.filter(pl.Series(mask, dtype=pl.Boolean))


def count_matched_targets(queries: pl.DataFrame, targets: pl.DataFrame) -> int:
    """Count the images of `targets` that have a duplicate in `queries`. Memory scales with `targets` only."""
    index = SignatureIndex(targets["signature"].drop_nulls().to_list())
    signatures = _prefilter_queries(queries, targets)["signature"]
    return sum(len(index.pop_duplicates(signature)) for signature in signatures)


def cluster_duplicates(signatures: Sequence[bytes]) -> list[int]:
    """Return each signature's cluster id: the lowest index in its connected component of duplicates."""
    index, clusters = SignatureIndex(signatures), [-1] * len(signatures)
    for root in range(len(signatures)):
        stack = [root] if clusters[root] < 0 else []
        while stack:
            member = stack.pop()
            clusters[member] = root
            stack += (match for match in index.pop_duplicates(signatures[member]) if match != member)
    return clusters


def find_overlap(caption_images: pl.DataFrame, question_images: list[pl.DataFrame]) -> list[str]:
    """Return the sorted digests of the caption images that duplicate any question image."""
    if not question_images:
        return []
    targets = pl.concat(images.select("signature") for images in question_images)
    return sorted(set(find_duplicates(caption_images, targets)["digest"]))


def deduplicate_pairs(sources: Mapping[str, pl.DataFrame], excluded_digests: Sequence[str]) -> pl.DataFrame:
    """Concatenate the sources' image-caption pairs, without duplicates or images in `excluded_digests`.

    A pair is a duplicate only if both its caption `key` and its image match: sources contain the same figure
    at different sizes, and many distinct figures share a caption such as "Chest X-ray".
    """
    rows = pl.concat(pairs.with_columns(source=pl.lit(name)) for name, pairs in sources.items())
    rows = rows.filter(~pl.col("digest").is_in(pl.Series(excluded_digests, dtype=pl.String).implode()))
    rows = rows.sort("key", "digest", "source", "image").with_row_index()
    duplicate_indices: set[int] = set()
    for _, group in rows.filter(pl.col("key").is_duplicated()).group_by("key"):
        signatures, indices = group["signature"].to_list(), group["index"].to_list()
        index = SignatureIndex(signatures)
        for position, signature in enumerate(signatures[:-1]):
            duplicate_indices.update(
                indices[match] for match in index.pop_duplicates(signature) if match > position
            )
    return rows.filter(~pl.col("index").is_in(sorted(duplicate_indices))).drop("index", "signature")


def _prefilter_queries(queries: pl.DataFrame, targets: pl.DataFrame) -> pl.DataFrame:
    """Drop the queries whose block means match no target. This is cheaper than a search for each query."""

    def compute_blocks(signatures: pl.Series) -> np.ndarray:
        # Dot products of integers this small are exact in float32, so every BLAS yields the same result.
        return _compute_block_means(_stack_signatures(signatures.to_list())).astype(np.float32)

    target_blocks = compute_blocks(targets["signature"].drop_nulls())
    thresholds = target_blocks.shape[1] * MAX_BLOCK_RMS_DIFFERENCE**2 - np.square(target_blocks).sum(axis=1)
    chunks = [queries.clear()]
    for chunk in queries.drop_nulls("signature").iter_slices(PREFILTER_CHUNK_SIZE):
        blocks = compute_blocks(chunk["signature"])
        mask = np.square(blocks).sum(axis=1, keepdims=True) - 2 * blocks @ target_blocks.T <= thresholds
        chunks.append(chunk.filter(pl.Series(mask.any(axis=1))))
    return pl.concat(chunks)


def _stack_signatures(signatures: Sequence[bytes]) -> np.ndarray:
    return np.frombuffer(b"".join(signatures), np.uint8).reshape(-1, SIGNATURE_SIZE**2)


def _compute_block_means(pixels: np.ndarray) -> np.ndarray:
    grid_size = SIGNATURE_SIZE // BLOCK_SIZE
    column_sums = pixels.reshape(-1, grid_size, BLOCK_SIZE, SIGNATURE_SIZE).sum(axis=2, dtype=np.int32)
    return column_sums.reshape(-1, grid_size**2, BLOCK_SIZE).sum(axis=2) // BLOCK_SIZE**2


def _is_duplicate(query: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Compare the int16 `query` (P,) with `targets` (N, P) at every pixel."""
    intensity_ranges = np.maximum(np.ptp(query), np.ptp(targets, axis=1))
    mask = np.abs(targets - query).max(axis=1) <= MAX_RELATIVE_DIFFERENCE * intensity_ranges
    if mask.any():
        block_differences = _compute_block_means(targets[mask]) - _compute_block_means(query)
        mask[np.flatnonzero(mask)] = np.square(block_differences).mean(axis=1) <= MAX_BLOCK_RMS_DIFFERENCE**2
    return mask
