"""Pad training batches to a few fixed shapes, each of which is recorded as one CUDA graph."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..data.batching.batches import Padding, map_tensors

MAX_SHAPE_COUNT = 8
SEQUENCE_MULTIPLE = 8  # fused attention kernels require aligned masks
MIN_SIZE = 2  # `torch.compile` specializes on the sizes 0 and 1


@dataclass(frozen=True)
class ShapeBuckets:
    """`capacities` (buckets, tensors) has the padded size of each `padded_field`. Its columns ascend."""

    capacities: np.ndarray

    @classmethod
    def fit(cls, batches: Iterable[Any]) -> Self:
        """Split `batches` into equally frequent buckets by sequence length, and add one for outliers."""
        samples = [(_count_positions(batch), _get_aligned_sizes(batch)) for batch in batches]
        sizes = np.array([sizes for _, sizes in sorted(samples)], dtype=np.int64)
        last_indices = np.ceil(np.linspace(0, len(sizes), MAX_SHAPE_COUNT)[1:]).astype(int) - 1
        outlier_sizes = 2 * sizes.max(0) - np.quantile(sizes, 0.5, axis=0, method="higher")
        return cls(np.vstack([np.maximum.accumulate(sizes)[last_indices], outlier_sizes]))

    def pad_batch[Batch](self, batch: Batch) -> Batch:
        """Pad `batch` to the first bucket that holds it. If none does, enlarge the last one for it."""
        sizes = _get_aligned_sizes(batch)
        buckets = self.capacities[(self.capacities >= sizes).all(1)]
        capacities = iter((buckets[0] if len(buckets) else np.maximum(self.capacities[-1], sizes)).tolist())

        def pad_tensor(tensor: Tensor, padding: Padding | None) -> Tensor:
            if padding is None:
                return tensor
            widths = [0, 0] * (tensor.dim() - padding.axis)
            widths[-1] = next(capacities) - tensor.shape[padding.axis]
            return F.pad(tensor, widths, value=padding.value)

        return map_tensors(batch, pad_tensor)

    def mark_dynamic_axes(self, batch: Any) -> None:
        """Mark the axes that differ between buckets, so that one compilation serves all of them."""
        is_dynamic = self.capacities[0] != self.capacities[-1]
        for (tensor, axis), is_axis_dynamic in zip(_list_padded_axes(batch), is_dynamic, strict=True):
            if is_axis_dynamic:
                torch._dynamo.maybe_mark_dynamic(tensor, axis)


def _list_padded_axes(batch: Any) -> list[tuple[Tensor, int]]:
    axes = []

    def collect_axis(tensor: Tensor, padding: Padding | None) -> Tensor:
        if padding:
            axes.append((tensor, padding.axis))
        return tensor

    map_tensors(batch, collect_axis)
    return axes


def _get_aligned_sizes(batch: Any) -> list[int]:
    sizes = ((max(tensor.shape[axis], MIN_SIZE), axis) for tensor, axis in _list_padded_axes(batch))
    return [size + -size % SEQUENCE_MULTIPLE if axis else size for size, axis in sizes]


def _count_positions(batch: Any) -> int:
    return sum(tensor.shape[:2].numel() for tensor, axis in _list_padded_axes(batch) if axis)
