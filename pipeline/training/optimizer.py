"""Select the trainable parameters, and build the optimizer and the learning-rate scheduler."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from torch import Tensor, nn
from torch.optim import AdamW, Optimizer
from torch.optim.lr_scheduler import LambdaLR
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

from .config import TrainingConfig, TuningConfig


@contextmanager
def apply_tuning_config(model: nn.Module, config: TrainingConfig) -> Iterator[None]:
    """Freeze modules and add LoRA layers. These are merged on exit, so a saved model does not need peft."""
    lora_models = []
    for name, part_config in config.parts.items():
        module: Any = getattr(model, name)
        network = getattr(module, "network", module)
        if network is None:
            continue
        if part_config.tune == "frozen":
            network.requires_grad_(False)
        elif part_config.tune == "blocks":
            for embeddings in filter(None, (network.get_input_embeddings(), network.get_output_embeddings())):
                embeddings.requires_grad_(False)
        elif part_config.tune == "lora":
            lora_models.append(_add_lora(network, part_config.lora_rank))
    if config.gradient_checkpointing:
        for network in _list_backbones(model):
            if is_trainable(network) and network.supports_gradient_checkpointing:
                network.activation_checkpointing_enable({"use_reentrant": False})
    yield
    for lora_model in lora_models:
        lora_model.merge_and_unload()


def set_training_mode(model: nn.Module) -> None:
    """Call `train()`, except on frozen backbones and on batch norm, whose statistics would couple rows."""
    model.train()
    for network in _list_backbones(model):
        network.train(is_trainable(network))
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.eval()


def is_trainable(module: nn.Module) -> bool:
    return any(parameter.requires_grad for parameter in module.parameters())


def create_optimizer(model: nn.Module, config: TrainingConfig) -> Optimizer:
    groups = defaultdict(list)
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            lr_multiplier = config.parts.get(name.partition(".")[0], TuningConfig()).rate
            has_weight_decay = parameter.dim() > 1 and not name.endswith(("A_log", ".mask"))
            groups[lr_multiplier * config.learning_rate, has_weight_decay * config.weight_decay].append(
                parameter
            )
    parameter_groups = [
        {"params": parameters, "initial_lr": lr, "weight_decay": weight_decay}
        for (lr, weight_decay), parameters in groups.items()
    ]
    return AdamW(parameter_groups, betas=config.betas, fused=True)


def create_scheduler(
    optimizer: Optimizer, config: TrainingConfig, total_steps: int, start_step: int = 0
) -> LambdaLR:
    return LambdaLR(optimizer, lambda step: get_lr_multiplier(config, step, total_steps), start_step - 1)


def get_lr_multiplier(config: TrainingConfig, step: int, total_steps: int) -> float:
    """Return the fraction of the peak learning rate at the 0-based `step`. It is nonzero at step 0."""
    warmup_steps = round(config.warmup * total_steps)
    if step < warmup_steps:
        return (step + 1) / warmup_steps
    progress = (step - warmup_steps) / max(1, total_steps - warmup_steps)
    return (1 + math.cos(math.pi * progress)) / 2 if config.decay == "cosine" else 1 - progress


def _add_lora(network: PreTrainedModel, rank: int) -> Any:
    from peft import LoraConfig, LoraModel  # slow to import, and most runs do not use it

    is_transposed = any(isinstance(module, Conv1D) for module in network.modules())  # as in GPT-2
    config = LoraConfig(
        r=rank, lora_alpha=2 * rank, target_modules="all-linear", fan_in_fan_out=is_transposed
    )
    return LoraModel(network, config, "default")


def _list_backbones(model: nn.Module) -> list[Any]:
    return [child.network for child in model.children() if hasattr(child, "network")]


def run_steps(
    module: nn.Module, config: TrainingConfig, step_count: int, compute_loss: Callable[[], Tensor]
) -> None:
    """Train a small `module` on one process, without checkpoints, and leave it in evaluation mode."""
    optimizer = create_optimizer(module.train(), config)
    scheduler = create_scheduler(optimizer, config, step_count)
    for _ in range(step_count):
        compute_loss().backward()
        nn.utils.clip_grad_norm_(module.parameters(), config.clip)
        optimizer.step()
        scheduler.step()
        optimizer.zero_grad()
    module.eval()
