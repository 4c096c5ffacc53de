"""Configure the text encoder of concept descriptions and semantic types."""

from pydantic import BaseModel, Field

from ..path_types import ModelNameOrPath


class ConceptEmbeddingConfig(BaseModel, extra="forbid", frozen=True):
    checkpoint: ModelNameOrPath = Field(min_length=1)
    """A BERT-like encoder: a Hugging Face model id or a directory."""
    max_tokens: int = Field(default=128, ge=4, le=512)
    batch_size: int = Field(default=64, ge=1)
