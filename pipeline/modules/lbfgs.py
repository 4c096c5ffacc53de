"""Full-batch optimization of small convex objectives."""

from collections.abc import Callable

import torch
from torch import Tensor


@torch.enable_grad()
def minimize_loss(compute_loss: Callable[[Tensor], Tensor], initial_weight: Tensor) -> Tensor:
    weight = initial_weight.clone().requires_grad_()
    optimizer = torch.optim.LBFGS([weight], max_iter=60, history_size=8, line_search_fn="strong_wolfe")

    def closure() -> Tensor:
        optimizer.zero_grad()
        loss = compute_loss(weight)
        loss.backward()
        return loss.detach()

    optimizer.step(closure)
    return weight.detach()
