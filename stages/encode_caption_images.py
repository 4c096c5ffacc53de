"""Cache one caption source's images. Only `pretrain` reads this cache, so bfloat16 is allowed."""

from .orchestration.runner.stage import Stage
from .shared.image_encoding import encode_images


def run_stage(stage: Stage, name: str) -> None:
    encode_images(stage, "captions", name, full_precision=False)
