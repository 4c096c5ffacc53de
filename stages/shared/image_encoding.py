"""Cache a source's image features, or its pixels if the encoder is trainable."""

import math
import shutil
from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl

from pipeline.json_io import write_json
from pipeline.modules.backbone_config import VisionConfig
from pipeline.paths import ARTIFACTS, SourceKind
from pipeline.startup import pause_garbage_collection

from ..orchestration.runner.digests import hash_value
from ..orchestration.runner.stage import Stage
from .images import read_located_images

DIGEST_FILE = "digest.txt"
QUANTIZATION_SAMPLE_SIZE = 4


def encode_images(stage: Stage, kind: SourceKind, name: str, full_precision: bool) -> None:
    """Write the image cache of source `name`, or copy an existing cache with the same images and encoder."""
    from pipeline.data.images.image_cache import ARRAY_FILE, KEYS_FILE, write_image_cache  # imports torch

    directory = ARTIFACTS.get_image_cache(kind, name)
    images = read_located_images(kind, name).filter(pl.col("problem").is_null())
    digest = hash_value([stage.record, images.select("digest", "frame").rows()])
    matches = (
        file.parent for file in directory.parent.glob(f"*/{DIGEST_FILE}") if file.read_text() == digest
    )
    if source := next((match for match in matches if match != directory), None):
        print(f"Copying {source}, which has the same images and encoder")
        shutil.copyfile(source / ARRAY_FILE, directory / ARRAY_FILE)
        write_json(directory / KEYS_FILE, images["image"].to_list())
    else:
        config = VisionConfig(**stage.settings["vision"])
        encode_features = (
            None if config.train else create_feature_encoder(stage, config, images, full_precision)
        )
        write_image_cache(directory, images, config.size, encode_features)
    stage.finish()  # raises if inputs or code changed, before the cache is marked as reusable
    (directory / DIGEST_FILE).write_text(digest)


@pause_garbage_collection()
def create_feature_encoder(
    stage: Stage, config: VisionConfig, images: pl.DataFrame, full_precision: bool
) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function from pixels to cached features. A sample of `images` validates any quantization."""
    import torch

    from pipeline.data.images.image_cache import load_pixels
    from pipeline.devices import select_device
    from pipeline.modules.backbones import BackboneLoader  # imports transformers
    from pipeline.modules.quantization import prefers_int8, quantize_encoder
    from pipeline.modules.vision_encoder import VisionEncoder

    device, view_count = select_device(stage.runtime.device), stage.settings["views"]
    encoder, quantized_encoder = VisionEncoder(config, BackboneLoader()).to(device), None
    if prefers_int8(device) and images.height and (view_count or not full_precision):
        rows = images.gather_every(math.ceil(images.height / QUANTIZATION_SAMPLE_SIZE)).to_dicts()
        sample_pixels = np.stack([load_pixels(row, config.size) for row in rows])
        quantized_encoder = quantize_encoder(encoder, torch.from_numpy(sample_pixels))
    return partial(
        encoder.compute_cached_features,
        view_count=view_count,
        full_precision=full_precision,
        quantized_encoder=quantized_encoder,
    )
