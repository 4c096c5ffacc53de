"""Sizes of the transformers that are trained from scratch."""

from typing import Self

from pydantic import BaseModel, Field, PositiveInt, model_validator


class TransformerConfig(BaseModel, extra="forbid", frozen=True):
    width: PositiveInt  # the hidden size
    layers: PositiveInt
    heads: PositiveInt
    dropout: float = Field(default=0.1, ge=0, lt=1)

    @model_validator(mode="after")
    def validate_head_count(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads})")
        return self


class AdapterConfig(TransformerConfig, frozen=True):
    tokens: PositiveInt = 16  # the length of the vision prefix
