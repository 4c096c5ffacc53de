"""A Mamba mixer (Gu and Dao, 2023) whose gate is a second sequence. B rows, L positions, D hidden size."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .selective_scan.dispatch import selective_scan


class Mamba(nn.Module):
    def __init__(self, d_model: int, d_state: int, d_conv: int, expand: int) -> None:
        super().__init__()
        d_inner, dt_rank = expand * d_model, math.ceil(d_model / 16)
        self.split_sizes = [dt_rank, d_state, d_state]
        self.in_proj = nn.Linear(d_model, d_inner, bias=False)
        self.gate_proj = nn.Linear(d_model, d_inner, bias=False)
        self.conv = nn.Conv2d(d_inner, d_inner, (1, d_conv), groups=d_inner)
        self.x_proj = nn.Linear(d_inner, sum(self.split_sizes), bias=False)
        self.dt_proj = nn.Linear(dt_rank, d_inner)
        self.A_log = nn.Parameter(torch.arange(1.0, d_state + 1).log().repeat(d_inner, 1))
        self.D = nn.Parameter(torch.ones(d_inner))
        self.out_proj = nn.Linear(d_inner, d_model, bias=False)
        # Step sizes are initialized log-uniform between 0.001 and 0.1; the bias is their inverse softplus.
        step_sizes = torch.empty(d_inner).uniform_(math.log(0.001), math.log(0.1)).exp()
        self.dt_proj.bias = nn.Parameter(step_sizes.expm1().log())

    def forward(self, hidden_states: Tensor, gate: Tensor) -> Tensor:
        """Scan `hidden_states` (B, L, D). If `gate` is the same tensor, this is the original Mamba."""
        x = F.silu(self.apply_causal_conv(self.in_proj(hidden_states)))
        dt, B, C = self.x_proj(x).split(self.split_sizes, dim=-1)
        y = selective_scan(x, F.softplus(self.dt_proj(dt)), -self.A_log.exp(), B, C, self.D)
        return self.out_proj(y * F.silu(self.gate_proj(gate)))

    def apply_causal_conv(self, x: Tensor) -> Tensor:
        # (B, L, D) is already a channels-last image of height 1, so the 2-D kernel needs no transposed copy.
        padded_input = F.pad(x, (0, 0, self.conv.kernel_size[1] - 1, 0))
        return self.conv(padded_input[:, None].permute(0, 3, 1, 2)).permute(0, 2, 3, 1)[:, 0]
