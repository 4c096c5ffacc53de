import logging

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pipeline.modules.selective_scan.dispatch import get_scan_backend
from pipeline.modules.selective_scan.fused import fused_scan
from pipeline.modules.selective_scan.recomputed import recomputed_scan
from tests.pipeline.modules.selective_scan.helpers import assert_matches_reference, create_scan_inputs


@pytest.mark.parametrize("scan", [fused_scan, recomputed_scan])
@given(
    batch_size=st.integers(1, 3),
    length=st.integers(1, 40),
    channel_count=st.sampled_from([1, 7, 64, 200, 385]),
    state_size=st.integers(1, 16),
    max_step=st.sampled_from([0.001, 1, 20]),
)
def test_outputs_and_gradients_match_reference(scan, batch_size, length, channel_count, state_size, max_step):
    assert_matches_reference(
        scan, create_scan_inputs(batch_size, length, channel_count, state_size, max_step)
    )


def test_fused_scan_propagates_nan():
    x, dt, *other_inputs = create_scan_inputs(1, 3, 4, 2)
    assert fused_scan(x, dt * torch.nan, *other_inputs).isnan().all()


@pytest.mark.parametrize(("device_type", "expected"), [("cpu", "fused CPU kernel"), ("mps", "PyTorch")])
def test_dispatch_logs_selected_backend(caplog, device_type, expected):
    with caplog.at_level(logging.INFO):
        get_scan_backend.__wrapped__(device_type)
    assert expected in caplog.text
