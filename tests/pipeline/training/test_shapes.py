from dataclasses import dataclass

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from pipeline.data.batching.batches import TensorBatch, padded_field
from pipeline.training.shapes import MAX_SHAPE_COUNT, ShapeBuckets


@dataclass(frozen=True, kw_only=True)
class ExampleBatch(TensorBatch):
    tokens: torch.Tensor = padded_field(1, -1)
    edges: torch.Tensor = padded_field(0, -2)
    labels: torch.Tensor


def create_batch(length, edge_count):
    return ExampleBatch(tokens=torch.ones(2, length, 3), edges=torch.ones(edge_count), labels=torch.ones(5))


SIZES = st.tuples(st.integers(1, 300), st.integers(0, 50))


@given(st.lists(SIZES, min_size=1, max_size=30), SIZES)
def test_padding_keeps_values_and_bounds_shape_count(sample_sizes, other_size):
    shapes = ShapeBuckets.fit(create_batch(*size) for size in sample_sizes)
    padded_batches = [shapes.pad_batch(create_batch(*size)) for size in [*sample_sizes, other_size]]
    assert len({(batch.tokens.shape, batch.edges.shape) for batch in padded_batches[:-1]}) <= MAX_SHAPE_COUNT
    for (length, edge_count), batch in zip([*sample_sizes, other_size], padded_batches, strict=True):
        assert (batch.tokens[:, :length] == 1).all() and (batch.tokens[:, length:] == -1).all()
        assert batch.edges.tolist() == [1] * edge_count + [-2] * (len(batch.edges) - edge_count)
        assert batch.tokens.shape[1] % 8 == 0 and batch.labels.shape == (5,)


def test_unseen_batches_need_few_shapes_and_little_padding():
    rng = np.random.default_rng(0)
    lengths = rng.lognormal(np.log(40), 0.7, (1200, 8)).sum(1).astype(int).tolist()
    shapes = ShapeBuckets.fit(create_batch(length, 4) for length in lengths[:200])
    padded_lengths = [shapes.pad_batch(create_batch(length, 4)).tokens.shape[1] for length in lengths[200:]]
    assert len(set(padded_lengths)) <= MAX_SHAPE_COUNT
    assert sum(padded_lengths) < 1.25 * sum(lengths[200:])
