import io
from random import Random

import numpy as np
import polars as pl
import pytest
from PIL import Image, ImageDraw

from pipeline.data.datasets.synthetic.cases import sample_cases
from pipeline.data.datasets.synthetic.phantom import draw_phantom
from pipeline.data.images import deduplication
from pipeline.data.images.deduplication import (
    PREFILTER_CHUNK_SIZE,
    SignatureIndex,
    cluster_duplicates,
    compute_signature,
    deduplicate_pairs,
    find_overlap,
)
from pipeline.data.splits.groups import group_by_image
from tests.pipeline.data.images.image_factory import create_dataset, encode_image


@pytest.fixture(scope="module")
def scans():
    rng = Random(0)
    return [draw_phantom(case, rng)[0].resize((512, 512)) for case in sample_cases(8, rng)]


def create_index(images):
    return pl.DataFrame(
        [{"digest": str(i), "signature": compute_signature(image)} for i, image in enumerate(images)]
    )


def compress_jpeg(image):
    return Image.open(io.BytesIO(encode_image(image, "JPEG", quality=50)))


@pytest.mark.parametrize(
    "transform",
    [compress_jpeg, lambda scan: scan.convert("RGB"), lambda scan: compress_jpeg(scan.resize((224, 180)))],
    ids=["re-encoded", "RGB", "resized"],
)
def test_find_overlap_detects_transformed_duplicates(scans, transform):
    question_images = [create_index(scans[:2]), create_index(scans[1:4])]
    assert find_overlap(create_index(map(transform, scans)), question_images) == ["0", "1", "2", "3"]


def test_local_difference_is_not_duplicate(scans):
    modified_scan = scans[0].copy()
    ImageDraw.Draw(modified_scan).ellipse(
        (240, 240, 264, 264), (modified_scan.getpixel((252, 252)) + 128) % 256
    )
    assert find_overlap(create_index([modified_scan]), [create_index(scans)]) == []


def test_dark_images_are_not_duplicates(scans):
    dark_scans = [scan.point(lambda value: value // 20) for scan in scans]
    assert find_overlap(create_index(dark_scans[:4]), [create_index(dark_scans[3:])]) == ["3"]


def test_find_overlap_across_chunks_with_missing_images():
    _, captions = create_dataset(
        [{"image": f"m{i}"} for i in range(PREFILTER_CHUNK_SIZE)] + [{"image": "missing"}, {"image": "z"}]
    )
    _, questions = create_dataset([{"image": name} for name in ("z#2", "m0#2", "missing")])
    assert find_overlap(captions, [questions]) == ["m0", "z"]
    assert find_overlap(captions.clear(), [questions]) == find_overlap(captions, [questions.clear()]) == []


def generate_signatures(signature_count, noise_std, spot_count=0, max_value=235):
    """Return noisy copies of one gradient, each with `spot_count` pixels changed by 40 gray levels."""
    rng = np.random.default_rng(0)
    pixels = np.linspace(20, max_value, 1024) + rng.normal(0, noise_std, (signature_count, 1024))
    for _ in range(spot_count):
        pixels[np.arange(signature_count), rng.integers(0, 1024, signature_count)] += rng.choice(
            [-40, 40], signature_count
        )
    return [row.tobytes() for row in pixels.clip(0, 255).astype(np.uint8)]


@pytest.mark.parametrize(("noise_std", "max_value"), [(2.9, 235), (0.7, 70), (3.3, 300)])
def test_index_matches_exhaustive_search(noise_std, max_value):
    signatures = generate_signatures(100, noise_std, max_value=max_value)
    pixels = np.array([list(signature) for signature in signatures], np.int16)
    index, remaining_indices, match_counts = SignatureIndex(signatures), set(range(100)), []
    for signature, query in zip(signatures, pixels, strict=True):
        expected = remaining_indices.intersection(np.flatnonzero(deduplication._is_duplicate(query, pixels)))
        assert index.has_duplicate(signature) == bool(expected)
        assert sorted(index.pop_duplicates(signature)) == sorted(expected)
        remaining_indices -= expected
        match_counts.append(len(expected))
    assert 1 < max(match_counts) < 100


def test_uniform_brightness_shift_is_not_duplicate():
    gradient = np.linspace(0, 240, 1024).astype(np.uint8)
    signatures = [(gradient + brightness_offset).tobytes() for brightness_offset in (0, 13, 4, 8)]
    assert cluster_duplicates(signatures) == [0, 1, 0, 0]  # shifts 0, 4 and 8 match transitively


@pytest.mark.parametrize(
    ("noise_std", "spot_count", "group_count"),
    [(1, 0, 1), (1, 3, 400), (8, 0, 400)],
    ids=["copies", "spots", "noise"],
)
def test_comparison_count_is_linear(monkeypatch, noise_std, spot_count, group_count):
    rows, images = create_dataset([{"image": str(i)} for i in range(400)])
    images = images.with_columns(signature=pl.Series(generate_signatures(400, noise_std, spot_count)))
    comparison_counts, is_duplicate = [], deduplication._is_duplicate

    def count_comparisons(query, targets):
        comparison_counts.append(len(targets))
        return is_duplicate(query, targets)

    monkeypatch.setattr(deduplication, "_is_duplicate", count_comparisons)
    assert group_by_image(rows, images).n_unique() == group_count
    assert 400 <= sum(comparison_counts) < 4 * 400


def test_deduplicate_pairs_requires_equal_caption_and_image():
    _, images = create_dataset([{"image": name} for name in ("a", "a#2", "a#3", "b", "c")])
    pairs = images.with_columns(key=pl.Series(["chest", "chest", "head", "chest", "chest"]))
    rows = deduplicate_pairs({"first": pairs, "second": pairs}, excluded_digests=["c"])
    assert rows["source", "image"].rows() == [("first", "a"), ("first", "b"), ("first", "a#3")]
