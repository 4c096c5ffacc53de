"""Per-channel standardization with statistics of the training data."""

import torch
from torch import Tensor, nn


class FeatureScaler(nn.Module):
    """A base class for modules that standardize their input. It is the identity until `fit_statistics`."""

    mean: Tensor
    std: Tensor

    def __init__(self, channel_count: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(channel_count))
        self.register_buffer("std", torch.ones(channel_count))

    def fit_statistics(self, vectors: Tensor, min_std: float = 1e-3) -> None:
        self.mean.copy_(vectors.mean(0))
        self.std.copy_(vectors.std(0, correction=0).clamp(min=min_std))

    def standardize(self, vectors: Tensor) -> Tensor:
        return (vectors - self.mean) / self.std


def pool_features(features: Tensor) -> Tensor:
    """Reduce image features (I, P, C) to (I, 2C): the global token, and the mean of the patches."""
    return torch.cat([features[:, 0], features[:, 1:].mean(1)], dim=1)
