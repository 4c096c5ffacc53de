"""Settings of MMCAP's fine-tuning. Layer sizes are inherited from the pretrained stage-one model."""

from typing import ClassVar

from pydantic import Field

from ...modules.backbone_config import BackboneConfig
from ..config import PretrainedComponentsConfig, VQAConfig


class MMCAPConfig(VQAConfig, frozen=True):
    DISPLAY_NAME: ClassVar = "MMCAP"
    PARTS: ClassVar = ("adapter", "gate", "text_encoder", "language_model")

    answer_tokens: int = Field(default=48, ge=1, le=512)  # the maximum length of an answer
    type_prompt: bool = True  # include the question's predicted types in the prompt

    # Extensions to the paper, all disabled by default.
    short_prompt: bool = False  # omit the prompt template's constant text
    answer_vocabulary: bool = False  # restrict the softmax to the tokens of the training answers
    gate: BackboneConfig | None = None  # a sentence encoder, for FiLM conditioning of the token embeddings
    word_dropout: float = Field(default=0, ge=0, lt=1)  # the fraction of question words dropped in training
    label_smoothing: float = Field(default=0, ge=0, lt=1)

    @property
    def uses_stage_one(self) -> bool:
        return True

    @property
    def has_text_encoder(self) -> bool:
        return self.gate is not None


class MMCAPModelConfig(MMCAPConfig, frozen=True):
    stage_one: PretrainedComponentsConfig
    answer_types: list[str] = Field(default=[])
    content_types: list[str] = Field(default=[])
    vocabulary: list[int] = Field(default=[])  # sorted token ids, if `answer_vocabulary` is true


Config = MMCAPConfig
