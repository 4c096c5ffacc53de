"""Identify and load the base model, which a saved model names but does not contain."""

import hashlib
import math
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from transformers import AutoModelForImageTextToText, AutoProcessor
from transformers.image_utils import SizeDict

from ...errors import InputError
from ...modules.backbone_config import LOCAL_PREFIX, get_checkpoint_location
from ...modules.backbones import suppress_transformers_output
from ...modules.snapshots import (
    get_snapshot,
    is_complete,
    list_weight_files,
    register_checkpoint,
)
from ...paths import get_checkpoint_pointer
from ..manifest import redact_local_paths
from .config import VLMModelConfig

BASE_MODEL_DIRECTORY = "base_model"  # in a saved model, if the user puts it there
DIGEST_SAMPLE_BYTES = 2048
TILING_OPTIONS = ("do_image_splitting", "do_pan_and_scan", "crop_to_patches")


def identify_checkpoint(checkpoint: str) -> dict[str, Any]:
    """Return the fields of `VLMModelConfig` from which `locate_checkpoint` finds `checkpoint` again."""
    directory = Path(get_checkpoint_location(checkpoint))
    if not directory.is_dir():
        directory = get_snapshot(checkpoint, None, local_files_only=False)
    reference = redact_local_paths({"checkpoint": checkpoint})["checkpoint"]
    revision = None if reference.startswith(LOCAL_PREFIX) else directory.name
    if not revision:
        register_checkpoint(reference, directory)
    return {"checkpoint": reference, "revision": revision, "weights_digest": hash_weights(directory)}


def locate_checkpoint(config: VLMModelConfig, model_directory: Path | None) -> Path:
    """Return the directory of the base model. A Hub checkpoint is downloaded if it is not in the cache."""
    own_directory = (model_directory or Path("MODEL")) / BASE_MODEL_DIRECTORY
    name = f"{config.checkpoint} at revision {config.revision}" if config.revision else config.checkpoint
    remedy = f"Copy or link the checkpoint that trained this model to {own_directory}."
    try:
        directory = own_directory if model_directory and own_directory.is_dir() else _fetch_directory(config)
    except Exception as error:  # the Hub client raises Hub, HTTP and OS exception types
        raise InputError(
            f"The base model {name} is unavailable ({type(error).__name__}). {remedy}"
        ) from error
    if hash_weights(directory) != config.weights_digest:
        raise InputError(f"{directory} does not hold the weights of the base model {name}. {remedy}")
    return directory


def _fetch_directory(config: VLMModelConfig) -> Path:
    if not config.revision:
        return Path(os.fsdecode(get_checkpoint_pointer(config.checkpoint).read_bytes()))
    with suppress(OSError, ValueError):
        if is_complete(directory := get_snapshot(config.checkpoint, config.revision, local_files_only=True)):
            return directory
    return get_snapshot(config.checkpoint, config.revision, local_files_only=False)


def hash_weights(directory: Path) -> str:
    """Return a digest of evenly spaced bytes of the weight files, which are too large to read whole."""
    digest = hashlib.sha256()
    for file in list_weight_files(directory):
        content = np.memmap(file, mode="r")
        digest.update(content[:: len(content) // DIGEST_SAMPLE_BYTES | 1].tobytes())
    return digest.hexdigest()[:16]


def load_network(directory: Path) -> Any:
    """Return the frozen network, in the checkpoint's own dtype."""
    with suppress_transformers_output():
        network = AutoModelForImageTextToText.from_pretrained(
            directory, dtype="auto", use_kernels=False, trust_remote_code=False
        )
    return network.requires_grad_(False)


def load_processor(directory: Path, size: int) -> Any:
    """Return the checkpoint's processor, set to encode an image of `size` × `size` as one grid of tokens."""
    with suppress_transformers_output():
        processor = AutoProcessor.from_pretrained(directory, trust_remote_code=False)
    image_processor = processor.image_processor
    for option in TILING_OPTIONS:
        if getattr(image_processor, option, False):
            setattr(image_processor, option, False)
    if tile_size := getattr(image_processor, "max_image_size", None):  # SmolVLM resizes to its tile
        edge, grid_size = tile_size["longest_edge"], math.isqrt(processor.image_seq_len)
        if size % (token_edge := edge // grid_size):
            raise InputError(
                f"size is {size}, but one image token covers {token_edge} pixels. Use a multiple."
            )
        image_processor.size, image_processor.max_image_size = (
            SizeDict(longest_edge=size),
            {"longest_edge": size},
        )
        processor.image_seq_len = (size // token_edge) ** 2
    return processor
