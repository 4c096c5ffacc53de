"""Settings of the baseline."""

from typing import ClassVar

from pydantic import Field

from ...modules.backbone_config import BackboneConfig, VisionConfig
from ...modules.transformer_config import TransformerConfig
from ..config import VQAConfig


class BaselineConfig(VQAConfig, TransformerConfig, frozen=True):
    DISPLAY_NAME: ClassVar = "Baseline"
    PARTS: ClassVar = ("layers", "classifier")

    text_encoder: BackboneConfig
    label_smoothing: float = Field(default=0, ge=0, lt=1)


class BaselineModelConfig(BaselineConfig, frozen=True):
    shared_vision: VisionConfig
    answers: list[str] = Field(default=[])


Config = BaselineConfig
