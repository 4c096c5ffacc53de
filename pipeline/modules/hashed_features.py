"""Sparse text features under the hashing trick."""

import zlib
from collections.abc import Iterable
from itertools import accumulate, chain

import torch
import torch.nn.functional as F
from torch import Tensor


class HashedFeatures:
    """A sparse count matrix (documents, bucket_count) in CSR format."""

    def __init__(self, documents: Iterable[Iterable[str]], bucket_count: int) -> None:
        rows = [[zlib.crc32(term.encode()) % bucket_count for term in terms] for terms in documents]
        self.indices = torch.tensor([*chain(*rows)])
        self.offsets = torch.tensor(list(accumulate(map(len, rows), initial=0)))

    def __matmul__(self, weight: Tensor) -> Tensor:
        indices, offsets = self.indices.to(weight.device), self.offsets.to(weight.device)
        return F.embedding_bag(indices, weight, offsets, mode="sum", include_last_offset=True)
