"""Configure FSDP so that sharded training is equivalent to single-process training."""

import os
from typing import Any

import torch
from accelerate import FullyShardedDataParallelPlugin
from accelerate.utils import parse_flag_from_env
from torch import nn
from torch.distributed.fsdp import MixedPrecisionPolicy


def create_fsdp_plugin() -> FullyShardedDataParallelPlugin | None:
    """Return the plugin if `accelerate_config` selects FSDP. Unset options are read from that file."""
    if not parse_flag_from_env("ACCELERATE_USE_FSDP"):
        return None
    # RAM-efficient loading moves the model through the meta device, which unties tied embeddings. The
    # variable also makes transformers skip loading pretrained weights on every rank but the first.
    os.environ["FSDP_CPU_RAM_EFFICIENT_LOADING"] = "false"
    return FullyShardedDataParallelPlugin(
        fsdp_version=2,
        cpu_ram_efficient_loading=False,
        reshard_after_forward=False,
        # Which submodules run depends on each rank's batch, so per-layer all-gathers would deadlock.
        auto_wrap_policy="no_wrap",
        activation_checkpointing=False,  # it needs wrapped layers; `gradient_checkpointing` does not
        activation_checkpointing_offload=False,
        # Parameters stay in float32 under autocast, as in one process: the EGAT and the scan require it.
        mixed_precision_policy=MixedPrecisionPolicy(param_dtype=torch.float32, cast_forward_inputs=False),
    )


def allow_unused_parameters(model: Any, optimizer: torch.optim.Optimizer) -> None:
    """Prepare a sharded `model` for steps in which some parameters receive no gradient."""
    model.set_reduce_scatter_unused_params(True)
    # AdamW initializes its state lazily, but a sharded checkpoint requires it for every parameter.
    for parameter in (parameter for group in optimizer.param_groups for parameter in group["params"]):
        optimizer.state[parameter] = {
            "step": torch.zeros((), device=parameter.device),
            "exp_avg": torch.zeros_like(parameter),
            "exp_avg_sq": torch.zeros_like(parameter),
        }


def drop_unused_gradients(model: nn.Module) -> None:
    """Set to None each gradient that is zero on every rank, so that AdamW skips it as in one process.

    FSDP needs the same parameters in every rank's reduce-scatter, and sends zeros for the unused ones.
    """
    parameters: list[Any] = [parameter for parameter in model.parameters() if parameter.grad is not None]
    is_used = torch.stack([parameter.grad.to_local().any() for parameter in parameters]).int()
    torch.distributed.all_reduce(is_used)
    for parameter, rank_count in zip(parameters, is_used.tolist(), strict=True):
        if not rank_count:
            parameter.grad = None
