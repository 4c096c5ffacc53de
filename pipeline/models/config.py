"""The settings common to all VQA models. Neither this module nor a model's `config.py` imports torch."""

from typing import ClassVar

from pydantic import BaseModel

from ..modules.backbone_config import BackboneConfig, VisionConfig
from ..modules.transformer_config import AdapterConfig


class VQAConfig(BaseModel, extra="forbid", frozen=True):
    """The base class of a profile's `<model>.model` section."""

    DISPLAY_NAME: ClassVar[str]
    PARTS: ClassVar[tuple[str, ...]]  # the top-level modules that `training.parts` may name
    CACHED_ENCODER: ClassVar[str | None] = None  # a frozen image encoder, for `encode_model_images`
    ENCODER_SETTINGS: ClassVar[set[str]] = set()  # the settings that its features depend on
    SUPPORTS_ZERO_SHOT: ClassVar[bool] = False  # whether the model can answer without training
    HAS_BASE_MODEL: ClassVar[bool] = False  # whether `checkpoint` names weights that a saved model omits

    @property
    def uses_stage_one(self) -> bool:
        return False

    @property
    def uses_organ_graph(self) -> bool:
        return False

    @property
    def uses_facts(self) -> bool:
        """Whether the collator reads `QuestionSamples.facts`."""
        return False

    @property
    def uses_shared_vision(self) -> bool:
        """Whether the model has the encoder `vision`, which reads the output of `encode_images`."""
        return True

    @property
    def loads_profile_vision(self) -> bool:
        """Whether the model loads the checkpoint of the profile's `vision`, other than from stage one."""
        return self.uses_shared_vision and not self.uses_stage_one

    @property
    def has_text_encoder(self) -> bool:
        return True


class PretrainedComponentsConfig(BaseModel, frozen=True):
    """The modules that a VQA model can load from stage one."""

    vision: VisionConfig
    adapter: AdapterConfig
    language_model: BackboneConfig
