"""Settings of the vision-language model."""

from typing import ClassVar, Literal

from pydantic import Field, PositiveInt

from ...data.facts import Fact
from ...modules.backbone_config import VisionConfig
from ..config import VQAConfig


class VLMConfig(VQAConfig, frozen=True):
    DISPLAY_NAME: ClassVar = "VLM"
    PARTS: ClassVar = ("projector",)
    CACHED_ENCODER: ClassVar = "tower"
    ENCODER_SETTINGS: ClassVar = {"checkpoint", "size"}
    SUPPORTS_ZERO_SHOT: ClassVar = True
    HAS_BASE_MODEL: ClassVar = True

    checkpoint: str = Field(min_length=1)  # a Hub name or a local directory, for image-text-to-text
    size: int = Field(ge=16, le=2048)  # images are resized to size × size before the checkpoint's processor
    lora_rank: PositiveInt = 16
    answer_tokens: int = Field(default=32, ge=1, le=512)  # the maximum length of an answer
    instruction: str = Field(default="", max_length=1000)  # appended to each question
    facts: bool | Literal["shuffled"] = False  # shuffled: a control with as many facts, drawn at random

    @property
    def uses_facts(self) -> bool:
        return bool(self.facts)

    @property
    def uses_shared_vision(self) -> bool:
        return self.uses_facts  # for the grounder

    @property
    def has_text_encoder(self) -> bool:
        return False


class VLMModelConfig(VLMConfig, frozen=True):
    revision: str | None  # the Hub commit of `checkpoint`; None for a local directory
    weights_digest: str
    shared_vision: VisionConfig | None = None
    fact_pool: list[Fact] = Field(default=[])  # a sample of the training rows' facts


Config = VLMConfig
