"""Configure the size and training schedule of TransE."""

from pydantic import BaseModel, Field


class TransEConfig(BaseModel, extra="forbid", frozen=True):
    dimension: int = Field(default=256, ge=1)
    epochs: int = Field(default=40, ge=1)
    batch_size: int = Field(default=1024, ge=1)
    learning_rate: float = Field(default=0.01, gt=0)
    negatives: int = Field(default=256, ge=1)
    """The number of negative entities sampled for each batch."""
    held_out: float = Field(default=0.05, gt=0, le=0.5)
    """The fraction of connected node pairs whose triples are held out until after the evaluation."""
    seed: int = Field(default=0, ge=0, lt=2**32)
