"""The learning-rate schedule."""

import pytest

from pipeline.training.config import TrainingConfig
from pipeline.training.optimizer import get_lr_multiplier


def test_lr_multiplier_warms_up_then_decays():
    config = TrainingConfig(steps=6, batch_size=1, learning_rate=1, warmup=1 / 3, decay="linear")
    assert [get_lr_multiplier(config, step, 6) for step in range(6)] == [0.5, 1, 1, 0.75, 0.5, 0.25]
    cosine_config = config.model_copy(update={"decay": "cosine"})
    assert get_lr_multiplier(cosine_config, 3, 6) == pytest.approx(0.8536, abs=1e-4)
