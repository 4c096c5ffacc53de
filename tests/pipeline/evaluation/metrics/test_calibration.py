import polars as pl
import pytest

from pipeline.evaluation.metrics.calibration import compute_calibration_metrics


def test_calibration_error_weights_bins_by_question_count():
    rows = pl.DataFrame({"confidence": [0.2, 0.9, 1.0, 0.95], "correct": [False, True, False, False]})
    assert compute_calibration_metrics(rows) == {
        "error": pytest.approx(51.25),
        "bins": [
            {"confidence": 20, "accuracy": 0, "questions": 1},
            pytest.approx({"confidence": 95, "accuracy": 100 / 3, "questions": 3}),
        ],
    }


def test_calibration_skips_null_confidence():
    rows = pl.DataFrame({"confidence": [0.8, None], "correct": [True, False]})
    assert compute_calibration_metrics(rows)["error"] == 20
    assert compute_calibration_metrics(rows.tail(1)) is None
