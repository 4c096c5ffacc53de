"""Detect out-of-distribution images, using aggregate statistics of the training images' features.

The score is the Mahalanobis distance under probabilistic PCA. No per-image vector is stored.
I images, P image tokens, C channels, D = 2C, K principal components.
"""

from typing import Self

import torch
from torch import Tensor

from ..modules.feature_scaler import FeatureScaler, pool_features

MIN_IMAGES = 10
MAX_COMPONENTS = 32
IMAGES_PER_COMPONENT = 10  # far fewer components than images, so that they cannot reconstruct an image
FOLD_COUNT = 5
THRESHOLD_QUANTILE = 0.99
THRESHOLD_MARGIN = 1.25  # unseen patients have larger distances than cross-validation folds


class OODDetector(FeatureScaler):
    components: Tensor  # (K, D)
    variances: Tensor  # (K + 1,) of each component, then of each residual dimension
    threshold: Tensor

    def __init__(self, component_count: int, dimension: int) -> None:
        super().__init__(dimension)
        self.register_buffer("components", torch.zeros(component_count, dimension))
        self.register_buffer("variances", torch.ones(component_count + 1))
        self.register_buffer("threshold", torch.tensor([torch.inf]))

    @classmethod
    def from_vectors(cls, vectors: Tensor) -> Self | None:
        """Fit on `vectors` (I, D), with a threshold from cross-validation. Return None for too few images."""
        image_count, dimension = vectors.shape
        if image_count < MIN_IMAGES:
            return None
        detector = cls(min(MAX_COMPONENTS, image_count // IMAGES_PER_COMPONENT, dimension // 2), dimension)
        folds, scores = torch.arange(image_count) % FOLD_COUNT, []
        for fold in range(FOLD_COUNT):
            detector.fit_distribution(vectors[folds != fold])
            scores.append(detector.compute_scores(vectors[folds == fold]))
        detector.fit_distribution(vectors)
        detector.threshold.copy_(THRESHOLD_MARGIN * torch.cat(scores).quantile(THRESHOLD_QUANTILE))
        return detector

    def fit_distribution(self, vectors: Tensor) -> None:
        self.fit_statistics(vectors)
        _, singular_values, directions = torch.linalg.svd(self.standardize(vectors), full_matrices=False)
        variances, component_count = singular_values.square() / len(vectors), len(self.components)
        residual_variance = variances[component_count:].sum(0, keepdim=True) / (
            vectors.shape[1] - component_count
        )
        self.components.copy_(directions[:component_count])
        self.variances.copy_(torch.cat([variances[:component_count], residual_variance]).clamp(min=1e-6))

    def compute_scores(self, vectors: Tensor) -> Tensor:
        """Return the squared Mahalanobis distance (I,) of each vector."""
        standardized_vectors = self.standardize(vectors)
        projections = standardized_vectors @ self.components.T
        residuals = (standardized_vectors - projections @ self.components).square().sum(1, keepdim=True)
        return (torch.cat([projections.square(), residuals], dim=1) / self.variances).sum(1)

    def forward(self, features: Tensor) -> Tensor:
        """Return whether each image (I, P, C) is in distribution."""
        return self.compute_scores(pool_features(features)) <= self.threshold
