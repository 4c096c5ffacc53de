"""Calibrate the probability of a model's top answer to its empirical accuracy."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..modules.lbfgs import minimize_loss

IDENTITY = (1.0, 0.0)


class PlattScaling(nn.Module):
    coefficients: Tensor  # the slope and the intercept on the log-odds

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("coefficients", torch.tensor(IDENTITY))

    def forward(self, probabilities: Sequence[float]) -> list[float]:
        return (_build_design_matrix(probabilities) @ self.coefficients.cpu().double()).sigmoid().tolist()

    def fit(self, probabilities: Sequence[float], is_correct: Sequence[bool]) -> None:
        """Fit with an L2 penalty toward the identity, which keeps the solution finite on separable data."""
        inputs, targets = _build_design_matrix(probabilities), torch.tensor(is_correct).double()
        identity = torch.tensor(IDENTITY).double()

        def compute_loss(coefficients: Tensor) -> Tensor:
            loss = F.binary_cross_entropy_with_logits(inputs @ coefficients, targets, reduction="sum")
            return loss + (coefficients - identity).square().sum() / 2

        self.coefficients.copy_(minimize_loss(compute_loss, identity))


def _build_design_matrix(probabilities: Sequence[float]) -> Tensor:
    log_odds = torch.tensor(probabilities, dtype=torch.float64).logit(eps=1e-5)
    return torch.stack([log_odds, torch.ones_like(log_odds)], dim=1)
