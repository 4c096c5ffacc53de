"""Read an entry of `captions` in params.yaml into caption text, image-caption pairs and an image index."""

import hashlib
import logging
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

from pydantic import field_validator, model_validator

from ...errors import InputError
from ..images.image_index import build_image_index
from ..images.image_io import MISSING_FILE_MESSAGE
from ..tables.table_io import normalize_text

# Importing a format's module here registers its reader in CAPTION_FORMATS.
from . import caption_table, medicat, roco, rocov2  # noqa: F401
from .base import index_readers, validate_format, validate_optional_settings
from .caption_reader import CaptionReader, CaptionSettings

if TYPE_CHECKING:  # `check` imports this module at every run, so polars is imported on first use.
    import polars as pl

CAPTION_FORMATS = index_readers(CaptionReader.__subclasses__())
MAX_CORRUPT_FRACTION = 0.2
# Matches "Figure 4." and "Fig. 2b:", but not the subject of "Figure 4 shows ...".
FIGURE_LABEL_PATTERN = re.compile(
    r"^(?i:fig(?:ure)?)\.? ?\d+(?:[.-]\d+)*[A-Za-z]?(?: ?[.:|–—-](?!\d) ?| (?=[A-Z(]))"
)

logger = logging.getLogger(__name__)


class CaptionSource(CaptionSettings, frozen=True):
    """One entry of `captions`, validated against CAPTION_FORMATS."""

    @property
    def private(self) -> bool:
        """Whether the source may contain patient data."""
        return not (CAPTION_FORMATS[self.format].is_public or self.public)

    @field_validator("format")
    @classmethod
    def _validate_format(cls, name: str) -> str:
        return validate_format(name, CAPTION_FORMATS)

    @model_validator(mode="after")
    def _validate_optional_settings(self) -> Self:
        validate_optional_settings(self, CAPTION_FORMATS)
        return self


@dataclass(frozen=True)
class CaptionDataset:
    """The output of `read_captions`.

    Attributes:
        text: `id`, `key` and `caption`, independent of the images. Duplicate captions have the same `key`.
        pairs: `key`, `caption` and `image`, for captions with a decodable image.
        images: The image index, including missing and corrupt images.
    """

    text: pl.DataFrame
    pairs: pl.DataFrame
    images: pl.DataFrame


def list_caption_files(source: CaptionSource) -> list[Path]:
    """Return the files and image directories that `read_captions(source)` depends on."""
    return CAPTION_FORMATS[source.format](source).list_files()


def count_images(source: CaptionSource) -> tuple[int, int]:
    """Return the number of captions whose image exists, and the total number of captions."""
    images = [caption.image for caption in CAPTION_FORMATS[source.format](source).iter_records()]
    image_exists = (image and (image.content or (image.path and image.path.is_file())) for image in images)
    return sum(map(bool, image_exists)), len(images)


def read_captions(source: CaptionSource) -> CaptionDataset:
    """Read all captions of `source` and index their images.

    Raises:
        InputError: If a file is malformed, there are no captions, or `MAX_CORRUPT_FRACTION` is exceeded.
    """
    import polars as pl

    reader = CAPTION_FORMATS[source.format](source)
    records = [record._replace(text=_clean_caption(record.text)) for record in reader.iter_records()]
    captions = [record for record in records if record.text]
    if not captions:
        raise InputError(f"{source.path}: contains no captions. Check `path`, and that the file is complete.")
    if empty_count := len(records) - len(captions):
        logger.warning("%s: skipped %d rows with an empty caption.", source.path, empty_count)

    images = build_image_index(caption.image for caption in captions if caption.image)
    _validate_corrupt_fraction(source, images)
    usable_images = images.filter(pl.col("problem").is_null())
    if usable_images.is_empty():
        logger.warning(
            "%s: no caption has a usable image; the source is used only for the graph.", source.path
        )

    rows = pl.DataFrame(
        [
            (caption_id, _hash_caption(text), text, image and image.key)
            for caption_id, text, image in captions
        ],
        schema=dict.fromkeys(["id", "key", "caption", "image"], pl.String),
        orient="row",
    )
    text = rows.select(pl.coalesce("id", "key"), "key", "caption")
    pairs = rows.join(usable_images, on="image", how="semi").select("key", "caption", "image")
    return CaptionDataset(
        _drop_duplicates(text, ["id", "key"]), _drop_duplicates(pairs, ["image", "key"]), images
    )


def _clean_caption(caption: str) -> str:
    caption = normalize_text(caption)
    return FIGURE_LABEL_PATTERN.sub("", caption) or caption


def _hash_caption(caption: str) -> str:
    """Return a digest of `caption` that is invariant to case, whitespace and punctuation."""
    words = re.findall(r"\w+", unicodedata.normalize("NFKC", caption).casefold())
    return hashlib.sha256(" ".join(words).encode()).hexdigest()[:16]


def _drop_duplicates(rows: pl.DataFrame, key_columns: list[str]) -> pl.DataFrame:
    return rows.sort(*key_columns, "caption").unique(key_columns, keep="first", maintain_order=True)


def _validate_corrupt_fraction(source: CaptionSource, images: pl.DataFrame) -> None:
    """Raise InputError if more than MAX_CORRUPT_FRACTION of the existing images cannot be decoded.

    Missing files are not counted, because most ROCO images can no longer be downloaded.
    """
    existing_images = images.filter(images["problem"].ne_missing(MISSING_FILE_MESSAGE))
    corrupt_images = existing_images.drop_nulls("problem")
    if len(corrupt_images) > max(1, MAX_CORRUPT_FRACTION * len(existing_images)):
        examples = corrupt_images.head(3).select("path", "image", "problem").iter_rows()
        raise InputError(
            f"{source.path}: {len(corrupt_images):,} of its {len(existing_images):,} images cannot be used, "
            f"which is more than {MAX_CORRUPT_FRACTION:.0%}. Replace or remove them, starting with:"
            + "".join(f"\n  {path or key}: {error_message}." for path, key, error_message in examples)
        )
