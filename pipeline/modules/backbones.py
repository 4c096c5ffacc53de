"""Load pretrained networks and tokenizers, and save the files required to load them offline."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import nn
from transformers import AutoConfig, AutoTokenizer, GPT2Config, PreTrainedConfig
from transformers.initialization import no_init_weights
from transformers.utils import logging as transformers_logging

from ..errors import InputError
from .backbone_config import BackboneConfig, get_checkpoint_location

DROPOUT_SUFFIXES = ("dropout", "pdrop", "dropout_prob", "dropout_rate")
LAYER_DROP_SUFFIXES = ("drop_path_rate", "layerdrop")  # overridden only where they are nonzero


class BackboneLoader:
    """Build a model's backbones by role, such as "vision" or "language_model".

    Args:
        model_directory: A saved model. A role that it contains is built uninitialized, and the caller loads
            its weights. Any other role is loaded from its checkpoint.
        offline: Raise InputError for a role that `model_directory` does not contain.
    """

    def __init__(self, model_directory: Path | None = None, offline: bool = False) -> None:
        self.model_directory, self.offline = model_directory, offline
        self.components: list[tuple[str, Any]] = []

    def find_saved_directory(self, role: str) -> Path | None:
        directory = self.model_directory / "backbones" / role if self.model_directory else None
        if directory and directory.is_dir():
            return directory
        if self.offline:
            raise InputError(f"{directory}: missing from the saved model. Copy the whole directory again.")
        return None

    def load_network(self, role: str, backbone: BackboneConfig, auto_class: Any, **overrides: Any) -> Any:
        with suppress_transformers_output():
            if directory := self.find_saved_directory(role):
                config = AutoConfig.from_pretrained(directory, trust_remote_code=False)
                with no_init_weights():
                    network = auto_class.from_config(config, trust_remote_code=False)
                network.tie_weights()
            else:
                config = build_network_config(backbone, **overrides)
                # On CUDA, transformers would otherwise download and run kernels from the Hub.
                network = auto_class.from_pretrained(
                    get_checkpoint_location(backbone.checkpoint),
                    config=config,
                    dtype="float32",
                    use_kernels=False,
                    trust_remote_code=False,
                )
                if backbone.mlp:
                    _prune_mlps(network, backbone.mlp)
        self.components.append((role, network.config))
        return network

    def load_tokenizer(self, role: str, backbone: BackboneConfig) -> Any:
        saved_directory = self.find_saved_directory(role)
        source = saved_directory or get_checkpoint_location(backbone.checkpoint)
        with suppress_transformers_output():
            config = None if saved_directory else _read_network_config(source)
            tokenizer = AutoTokenizer.from_pretrained(source, config=config, trust_remote_code=False)
        # Without its files, transformers returns a tokenizer with an empty vocabulary.
        file_names = ("tokenizer.json", *tokenizer.vocab_files_names.values())
        if Path(source).is_dir() and not any(Path(source, name).is_file() for name in file_names):
            raise InputError(
                f"{source}: the tokenizer's vocabulary is missing. Copy the whole directory again."
            )
        tokenizer.split_special_tokens = True  # "[SEP]" in a question is ordinary text
        self.components.append((role, tokenizer))
        return tokenizer

    def save_pretrained(self, model_directory: Path) -> None:
        for role, component in self.components:
            component.save_pretrained(model_directory / "backbones" / role)


@contextmanager
def suppress_transformers_output() -> Iterator[None]:
    """Hide the progress bar and the report of unused weights, which are expected for truncated networks."""
    verbosity = transformers_logging.get_verbosity()
    had_progress_bar = transformers_logging.is_progress_bar_enabled()
    transformers_logging.set_verbosity_error()
    transformers_logging.disable_progress_bar()
    try:
        yield
    finally:
        transformers_logging.set_verbosity(verbosity)
        if had_progress_bar:
            transformers_logging.enable_progress_bar()


def _read_network_config(checkpoint: str | Path) -> Any:
    """Read a checkpoint's config, including GPT-2 ones without `model_type`, which `AutoConfig` rejects."""
    settings, _ = PreTrainedConfig.get_config_dict(checkpoint)
    if "model_type" not in settings and "n_embd" in settings:
        return GPT2Config.from_dict(settings)
    return AutoConfig.from_pretrained(checkpoint, trust_remote_code=False)


def build_network_config(backbone: BackboneConfig, **overrides: Any) -> Any:
    """Read the checkpoint's config and apply `layers`, `dropout` and `overrides`. Validate `mlp`."""
    config = _read_network_config(get_checkpoint_location(backbone.checkpoint))
    config = getattr(config, "vision_config", config)  # CLIP has a vision and a text config
    if backbone.layers:
        depth_key = "num_decoder_layers" if config.is_encoder_decoder else "num_hidden_layers"
        if backbone.layers > (layer_count := getattr(config, depth_key, 0)):
            raise InputError(
                f"{backbone.checkpoint}: layers is {backbone.layers}, but it has {layer_count} transformer "
                "blocks. Lower it or remove it."
            )
        setattr(config, depth_key, backbone.layers)
        if hasattr(config, "stage_names"):  # DINOv2 validates its block names on loading
            config.stage_names = config.stage_names[: 1 + backbone.layers]
            config.set_output_features_output_indices(None, None)
    if backbone.mlp:
        if config.model_type != "gpt2":
            raise InputError(f"{backbone.checkpoint}: mlp is only for GPT-2. Remove it from the profile.")
        if backbone.mlp > (unit_count := config.n_inner or 4 * config.n_embd):
            raise InputError(
                f"{backbone.checkpoint}: mlp is {backbone.mlp}, but its MLPs have {unit_count} units. Lower "
                "it or remove it."
            )
    if backbone.dropout is not None:
        for name, rate in config.to_dict().items():
            if name.endswith(DROPOUT_SUFFIXES) or (name.endswith(LAYER_DROP_SUFFIXES) and rate):
                setattr(config, name, backbone.dropout)
    if getattr(config, "activation_function", None) == "gelu_new":
        config.activation_function = "gelu_pytorch_tanh"  # the same function, in one kernel instead of eight
    config.update(overrides)
    return config


@torch.no_grad()
def _prune_mlps(network: Any, unit_count: int) -> None:
    """Keep the `unit_count` units of each GPT-2 MLP with the largest product of input and output norms."""
    network.config.n_inner = unit_count
    for block in network.base_model.h:
        up_projection, down_projection = block.mlp.c_fc, block.mlp.c_proj
        indices = (
            (up_projection.weight.norm(dim=0) * down_projection.weight.norm(dim=1)).topk(unit_count).indices
        )
        up_projection.weight, up_projection.bias = (
            nn.Parameter(up_projection.weight[:, indices]),
            nn.Parameter(up_projection.bias[indices]),
        )
        down_projection.weight, up_projection.nf, down_projection.nx = (
            nn.Parameter(down_projection.weight[indices]),
            unit_count,
            unit_count,
        )
