"""A direct implementation of the selective scan, against which the other backends are tested."""

import torch
from torch import Tensor


def reference_scan(x: Tensor, dt: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor) -> Tensor:
    """Compute h ← exp(dt·A)·h + dt·B·x and y = C·h + D·x, at each position.

    x and dt are (batch, length, channels); B and C are (batch, length, state);
    A is (channels, state); D is (channels,).
    """
    h = x.new_zeros(len(x), *A.shape)
    outputs = []
    for x_t, dt_t, B_t, C_t in zip(x.unbind(1), dt.unbind(1), B.unbind(1), C.unbind(1), strict=True):
        h = torch.addcmul((dt_t * x_t)[:, :, None] * B_t[:, None], (dt_t[:, :, None] * A).exp(), h)
        outputs.append((h @ C_t[:, :, None]).squeeze(2))
    return torch.stack(outputs, dim=1) + D * x
