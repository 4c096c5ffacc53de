"""Describe the software and the device that train a network."""

import platform
from importlib.metadata import version

import torch

from pipeline.origin import ModelOrigin

RECORDED_PACKAGES = ("torch", "transformers", "accelerate", "peft", "torch-geometric", "numpy")


def describe_origin(
    device: torch.device, feature_precision: dict[str, str], is_private: bool = True
) -> ModelOrigin:
    return ModelOrigin(
        private=is_private,
        device=torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
        feature_precision=feature_precision,
        versions={"python": platform.python_version()} | {name: version(name) for name in RECORDED_PACKAGES},
    )
