"""Schedule and optimizer settings for `pretrain` and `finetune`."""

import math
from typing import Literal, Self

from pydantic import (
    BaseModel,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from ..errors import InputError

TEXT_BACKBONES = ("language_model", "text_encoder", "answer_decoder")


class TuningConfig(BaseModel, extra="forbid", frozen=True):
    """The training settings of one top-level module."""

    tune: Literal["full", "blocks", "lora", "frozen"] = "full"  # blocks: all but the token embeddings
    rate: PositiveFloat = 1.0  # multiplies the learning rate
    lora_rank: PositiveInt = 16


class TrainingConfig(BaseModel, extra="forbid", frozen=True):
    epochs: NonNegativeInt | None = None  # 0 saves the model untrained
    steps: PositiveInt | None = None  # optimizer steps; overrides epochs
    validations: PositiveInt | None = None  # evenly spaced; by default one for each epoch
    keep: Literal["best", "last"] = "best"  # last avoids selecting on a noisy validation set
    batch_size: PositiveInt  # rows in an optimizer step, over all processes and micro-batches
    accumulate: PositiveInt = 1  # micro-batches in a step
    learning_rate: PositiveFloat
    warmup: float = Field(default=0.1, ge=0, lt=1)  # a fraction of the steps
    decay: Literal["cosine", "linear"] = "cosine"
    betas: tuple[float, float] = (0.9, 0.999)
    weight_decay: NonNegativeFloat = 0.01
    clip: PositiveFloat = 1.0  # the maximum gradient norm
    parts: dict[str, TuningConfig] = {}
    precision: Literal["auto", "fp32", "bf16"] = "auto"  # auto: bf16 if the device supports it natively
    gradient_checkpointing: bool = False
    augment: bool = False  # requires an image encoder with pixel input

    @model_validator(mode="after")
    def validate_schedule(self) -> Self:
        if self.epochs is None and self.steps is None:
            raise ValueError("the schedule has no length. Set epochs or steps")
        if self.batch_size % self.accumulate:
            raise ValueError(f"batch_size ({self.batch_size}) must be a multiple of accumulate")
        for name, part_config in self.parts.items():
            if part_config.tune in ("blocks", "lora") and name not in TEXT_BACKBONES:
                raise ValueError(f"parts.{name}: {part_config.tune} is only for {', '.join(TEXT_BACKBONES)}")
        return self

    def validate_process_count(self, process_count: int) -> None:
        if self.batch_size % (process_count * self.accumulate):
            raise InputError(
                f"batch_size ({self.batch_size}) must be a multiple of the processes ({process_count}) times "
                f"accumulate ({self.accumulate}). Change runtime.processes, or one of these."
            )

    @property
    def is_skipped(self) -> bool:
        return not (self.steps or self.epochs)

    def get_total_steps(self, row_count: int) -> int:
        return self.steps or (self.epochs or 0) * math.ceil(row_count / self.batch_size)


class PretrainingConfig(TrainingConfig, frozen=True):
    seed: NonNegativeInt = 0
    held_out: float = Field(default=0.05, gt=0, le=0.5)  # the fraction of images used for validation


class ScheduleOverride(BaseModel, extra="forbid", frozen=True):
    epochs: PositiveInt | None = None
    steps: PositiveInt | None = None
    refit: bool | None = None


class FinetuningConfig(TrainingConfig, frozen=True):
    together: PositiveInt = 1  # the maximum number of questions grouped by image, which is encoded once
    refit: bool = False  # retrain on training and validation rows, up to the best step
    rewordings: bool = False  # first tune a new model's text encoder on paraphrased training questions
    by_format: dict[str, ScheduleOverride] = {}  # by a dataset's `format`

    def resolve_for_format(self, data_format: str) -> Self:
        """Return the settings for a dataset of `data_format`, with its override applied."""
        changes = self.by_format.get(data_format, ScheduleOverride()).model_dump(exclude_none=True)
        return self.model_copy(
            update={"by_format": {}} | ({"steps": None} if "epochs" in changes else {}) | changes
        )
