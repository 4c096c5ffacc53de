import polars as pl
import pytest

from pipeline.evaluation.bootstrap import compute_bootstrap_interval, compute_p_value, get_cluster_keys


def test_interval_resamples_by_image():
    is_correct = pl.Series([True, False] * 50)
    interval = compute_bootstrap_interval(pl.Series(range(100)), is_correct)
    assert interval == pytest.approx([40.2, 59.8], abs=1)
    assert (
        compute_bootstrap_interval(pl.Series(list(range(100)) * 9), pl.concat([is_correct] * 9)) == interval
    )


@pytest.mark.parametrize(("image_count", "has_interval"), [(1, False), (2, False), (9, False), (10, True)])
def test_interval_requires_ten_images(image_count, has_interval):
    images = pl.Series(list(range(image_count)) * 20)
    assert (compute_bootstrap_interval(images, images % 2 == 0) is not None) == has_interval


def test_p_value_separates_gain_from_noise():
    images = pl.Series(range(100))
    assert compute_p_value(images, pl.Series([1] * 12 + [0] * 88)) < 0.01
    assert compute_p_value(images, pl.Series([1] * 12 + [-1] * 11 + [0] * 77)) > 0.5
    assert compute_p_value(images, pl.Series([0] * 100)) == 1


def test_cluster_keys_use_patient_then_image():
    rows = pl.DataFrame({"image": ["a", "b", "b", "7", "c"], "patient": ["7", "7", None, None, None]})
    assert get_cluster_keys(rows).to_list() == ["patient:7"] * 3 + ["image:7", "image:c"]
