import numpy as np
import polars as pl

from pipeline.evaluation.metrics.calibration import compute_calibration_metrics
from pipeline.postprocessing.calibration import PlattScaling


def test_calibration_reduces_overconfidence_on_held_out_rows():
    rng, calibration = np.random.default_rng(0), PlattScaling()
    probabilities = rng.uniform(0.2, 0.98, 8000)
    is_correct = (rng.random(8000) < probabilities).tolist()
    confidences = (probabilities**3 / (probabilities**3 + (1 - probabilities) ** 3)).tolist()
    calibration.fit(confidences[:4000], is_correct[:4000])

    def compute_error(held_out_confidences):
        rows = pl.DataFrame({"confidence": held_out_confidences, "correct": is_correct[4000:]})
        return compute_calibration_metrics(rows)["error"]

    assert compute_error(confidences[4000:]) > 10
    assert compute_error(calibration(confidences[4000:])) < 3
