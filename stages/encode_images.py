"""Cache one dataset's image features, or its pixels if the encoder is trainable."""

from .orchestration.runner.stage import Stage
from .shared.image_encoding import encode_images


def run_stage(stage: Stage, name: str) -> None:
    encode_images(stage, "questions", name, full_precision=True)
