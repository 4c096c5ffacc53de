"""Quantize a frozen image encoder to 8-bit integers."""

import copy
import logging

import torch
from torch import Tensor, nn
from transformers.activations import GELUActivation

from ..data.batching.batches import ImageBatch
from ..devices import supports_bf16
from .int8_linear import Int8Linear
from .vision_encoder import VisionEncoder

logger = logging.getLogger(__name__)

MIN_LAYER_SIZE = 256  # in a narrower layer, quantizing the input costs more than the product saves
MAX_RELATIVE_ERROR = 0.25  # of each channel's standard deviation


def prefers_int8(device: torch.device) -> bool:
    """Return whether `device` is an x86 CPU without bfloat16, the preferred reduced precision."""
    return (
        device.type == "cpu" and torch.cpu.get_capabilities().get("avx2", False) and not supports_bf16(device)
    )


@torch.no_grad()
def quantize_encoder(encoder: VisionEncoder, sample_pixels: Tensor) -> VisionEncoder:
    """Return an int8 copy of `encoder`, or `encoder` if the copy is inaccurate on `sample_pixels`.

    The first block's MLP stays in float32: quantizing either of its layers triples DINOv2's error.
    """
    quantized_encoder = copy.deepcopy(encoder)
    blocks = next((m for m in quantized_encoder.modules() if isinstance(m, nn.ModuleList)), nn.ModuleList())
    layers = [
        (parent, name, layer)
        for block in blocks
        for parent in block.modules()
        for name, layer in parent.named_children()
        if isinstance(layer, nn.Linear) and min(layer.weight.shape) >= MIN_LAYER_SIZE
        if block is not blocks[0] or layer.in_features == layer.out_features
    ]
    if not layers:
        return encoder
    for parent, name, layer in layers:
        applies_gelu = name == "fc1" and isinstance(getattr(parent, "activation_fn", None), GELUActivation)
        parent.set_submodule(name, Int8Linear(layer, applies_gelu))
        if applies_gelu:
            parent.set_submodule("activation_fn", nn.Identity())
    images = ImageBatch(pixels=sample_pixels)
    expected, actual = (module(images).flatten(0, 1) for module in (encoder, quantized_encoder))
    error = ((actual - expected) / expected.std(0)).square().mean().sqrt().item()
    is_accurate = error <= MAX_RELATIVE_ERROR
    logger.info(
        "Augmented views and caption images are encoded in %s: int8 changes their features by %.2f standard "
        "deviations, and the limit is %.2f",
        *("int8" if is_accurate else "float32", error, MAX_RELATIVE_ERROR),
    )
    return quantized_encoder if is_accurate else encoder
