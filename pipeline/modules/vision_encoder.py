"""A common interface for vision transformers and convolutional networks.

I images, S image size, P tokens (one global token, then the patches in row-major order), C channels.
"""

import inspect
import math

import torch
import torch.nn.functional as F
from torch import Tensor
from transformers import AutoModel, ImageProcessingMixin

from ..data.batching.batches import ImageBatch
from ..errors import InputError
from .backbone_config import VisionConfig, get_checkpoint_location
from .backbones import BackboneLoader
from .image_encoder import ImageEncoder

# These parameters do not affect the patch features, so they would never receive a gradient.
UNUSED_PARAMETERS = ("pooler.", "post_layernorm.", "mask_token", "timm_model.head.")
FORWARD_OPTIONS = {"interpolate_pos_encoding": True, "do_pooling": False}


class VisionEncoder(ImageEncoder):
    mean: Tensor
    std: Tensor

    def __init__(self, config: VisionConfig, backbones: BackboneLoader, role: str = "vision") -> None:
        super().__init__(config)
        self.network = backbones.load_network(role, config, AutoModel).eval()
        for name, parameter in self.network.named_parameters():
            parameter.requires_grad_(config.train and not any(key in name for key in UNUSED_PARAMETERS))
        signature = inspect.signature(self.network.forward).parameters
        self.forward_options = {name: value for name, value in FORWARD_OPTIONS.items() if name in signature}

        is_saved = backbones.find_saved_directory(role)
        mean, std = ([0.0] * 3, [1.0] * 3) if is_saved else self._read_pixel_statistics()
        self.register_buffer("mean", 255 * torch.tensor(mean).view(3, 1, 1))
        self.register_buffer("std", 255 * torch.tensor(std).view(3, 1, 1))
        # The shape is saved with the network's config, so that loading a model requires no forward pass.
        if not (is_saved and hasattr(self.network.config, "feature_shape")):
            with torch.no_grad():
                probe = ImageBatch(pixels=torch.zeros(1, 3, config.size, config.size).byte())
                self.network.config.feature_shape = list(self(probe).shape[1:])
        self.token_count, self.hidden_size = self.network.config.feature_shape

    def _read_pixel_statistics(self) -> tuple[list[float], list[float]]:
        if timm_config := getattr(self.network.config, "pretrained_cfg", None):
            return timm_config["mean"], timm_config["std"]
        settings, _ = ImageProcessingMixin.get_image_processor_dict(
            get_checkpoint_location(self.config.checkpoint)
        )
        return settings["image_mean"], settings["image_std"]

    def compute_features(self, pixels: Tensor) -> Tensor:
        layer_indices = self.config.taps
        output = self.network(
            (pixels - self.mean) / self.std,
            output_hidden_states=bool(layer_indices),
            **self.forward_options,
        )
        if layer_indices and max(layer_indices) >= len(output.hidden_states):
            raise InputError(
                f"{self.config.checkpoint} has no block {max(layer_indices)}. Remove it from taps."
            )
        features = _convert_to_tokens(output.last_hidden_state, self.config.grid)
        grid_size = math.isqrt(features.shape[1] - 1)
        layer_tokens = (
            _convert_to_tokens(output.hidden_states[layer_index], grid_size) for layer_index in layer_indices
        )
        return torch.cat(
            [features, *(F.layer_norm(tokens, tokens.shape[2:]) for tokens in layer_tokens)], dim=2
        )


def _convert_to_tokens(hidden_states: Tensor, grid_size: int | None) -> Tensor:
    """Convert a transformer's hidden states or a convolutional feature map to (I, P, C)."""
    if hidden_states.dim() == 4:
        global_token, patches = hidden_states.mean((2, 3)), hidden_states
    else:
        side_length = math.isqrt(hidden_states.shape[1] - 1)  # the class token and any registers come first
        global_token = hidden_states[:, 0]
        patches = hidden_states[:, -(side_length**2) :].mT.unflatten(2, (side_length, side_length))
    if grid_size:
        patches = F.adaptive_avg_pool2d(patches, grid_size)
    return torch.cat([global_token[:, None], patches.flatten(2).mT], dim=1).float()
