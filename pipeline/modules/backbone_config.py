"""Settings of pretrained networks."""

from pydantic import BaseModel, Field, PositiveInt

LOCAL_PREFIX = "local:"  # of a reference to a local directory, which does not reveal its path
# A stage's runner adds the directory that `check` fingerprinted for each Hub name or local reference.
PINNED_DIRECTORIES: dict[str, str] = {}


def get_checkpoint_location(checkpoint: str) -> str:
    """Return the name or directory from which to load `checkpoint`."""
    return PINNED_DIRECTORIES.get(checkpoint, checkpoint)


class BackboneConfig(BaseModel, extra="forbid", frozen=True):
    checkpoint: str = Field(min_length=1)  # a Hub name or a local directory
    layers: PositiveInt | None = None  # keep only the first `layers` blocks
    mlp: PositiveInt | None = None  # GPT-2 only: prune each block's MLP to this many units
    dropout: float | None = Field(default=None, ge=0, lt=1)  # overrides the checkpoint's dropout rates


class VisionConfig(BackboneConfig, frozen=True):
    size: int = Field(default=224, ge=16, le=2048)  # images are resized to size × size, never cropped
    grid: PositiveInt | None = None  # average-pool the patches to grid × grid
    taps: list[PositiveInt] = []  # 1-based blocks whose features are concatenated to those of the last
    train: bool = False  # if true, the encoder is trained on pixels; if false, its features are cached


class ImageCacheConfig(BaseModel, extra="forbid", frozen=True):
    views: int = Field(default=0, ge=0, le=32)  # augmented copies of each question image's features
