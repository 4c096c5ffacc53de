"""Batch sampling for each training step."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pipeline.training.sampler import GroupedBatchSampler


@given(
    image_ids=st.lists(st.integers(0, 5), min_size=1, max_size=40),
    batch_size=st.integers(1, 9),
    group_size=st.integers(1, 4),
    epoch=st.integers(0, 3),
)
def test_epoch_covers_all_rows_in_equal_batches(image_ids, batch_size, group_size, epoch):
    sampler = GroupedBatchSampler(np.array(image_ids), batch_size, seed=1, group_size=group_size)
    first_step = epoch * sampler.steps_per_epoch
    batches = [sampler.get_indices(first_step + offset) for offset in range(sampler.steps_per_epoch)]
    assert {len(indices) for indices in batches} == {batch_size}
    assert sorted(np.concatenate(batches)[: len(image_ids)]) == list(range(len(image_ids)))
