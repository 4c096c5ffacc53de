"""Cache a source's image features, or its pixels if the encoder is trainable."""

import math
import shutil
from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl
import torch

from pipeline.data.images.image_cache import ARRAY_FILE, KEYS_FILE, load_pixels, write_image_cache
from pipeline.devices import select_device, supports_bf16
from pipeline.json_io import write_json
from pipeline.paths import ARTIFACTS, SourceKind
from pipeline.startup import pause_garbage_collection

from ..orchestration.records.settings import EncodingSettings
from ..orchestration.runner.digests import hash_value
from ..orchestration.runner.stage import Stage
from .cache_summary import read_cache_summary, write_cache_summary
from .images import read_located_images

DIGEST_FILE = "digest.txt"
QUANTIZATION_SAMPLE_SIZE = 4


def encode_images(stage: Stage, kind: SourceKind, name: str, full_precision: bool) -> None:
    """Write the image cache of source `name`, or copy an existing cache with the same images and encoder."""
    settings, directory = stage.read_settings(EncodingSettings), ARTIFACTS.get_image_cache(kind, name)
    images = read_located_images(kind, name).filter(pl.col("problem").is_null())
    digest = hash_value([stage.record.to_json(), images.select("digest", "frame").rows()])
    matches = (
        file.parent for file in directory.parent.glob(f"*/{DIGEST_FILE}") if file.read_text() == digest
    )
    if source := next((match for match in matches if match != directory), None):
        print(f"Copying {source}, which has the same images and encoder")
        shutil.copyfile(source / ARRAY_FILE, directory / ARRAY_FILE)
        write_json(directory / KEYS_FILE, images["image"].to_list())
        precision = read_cache_summary(source).precision
    else:
        encode_features, precision = None, {}
        if not settings.vision.train:
            device = select_device(stage.runtime.device)
            encode_features, precision = create_feature_encoder(settings, device, images, full_precision)
        write_image_cache(directory, images, settings.vision.size, encode_features)
    write_cache_summary(directory / ARRAY_FILE, images["image"].to_list(), precision)
    stage.finish()  # raises if inputs or code changed, before the cache is marked as reusable
    (directory / DIGEST_FILE).write_text(digest)


@pause_garbage_collection()
def create_feature_encoder(
    settings: EncodingSettings, device: torch.device, images: pl.DataFrame, full_precision: bool
) -> tuple[Callable[[np.ndarray], np.ndarray], dict[str, str]]:
    """Return a function from pixels to features, and its precision. `images` validate any quantization."""
    from pipeline.modules.backbones import BackboneLoader  # imports transformers
    from pipeline.modules.quantization import prefers_int8, quantize_encoder
    from pipeline.modules.vision_encoder import VisionEncoder

    encoder, quantized_encoder = VisionEncoder(settings.vision, BackboneLoader()).to(device), None
    reduced_precision = "bfloat16" if supports_bf16(device) else "float32"
    if prefers_int8(device) and images.height and (settings.views or not full_precision):
        rows = images.gather_every(math.ceil(images.height / QUANTIZATION_SAMPLE_SIZE)).to_dicts()
        sample_pixels = np.stack([load_pixels(row, settings.vision.size) for row in rows])
        quantized_encoder = quantize_encoder(encoder, torch.from_numpy(sample_pixels))
        if quantized_encoder is not encoder:
            reduced_precision = "int8"
    precision = {"images": "float32" if full_precision else reduced_precision}
    if settings.views:
        precision["augmented_views"] = reduced_precision
    encode_features = partial(
        encoder.compute_cached_features,
        view_count=settings.views,
        full_precision=full_precision,
        quantized_encoder=quantized_encoder,
    )
    return encode_features, precision
