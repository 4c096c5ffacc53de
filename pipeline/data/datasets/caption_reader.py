"""The settings, record type and reader base class shared by all caption formats."""

from typing import NamedTuple

from ..images.image_index import ImageReference
from .base import DatasetReader, SourceSettings, TableColumns


class CaptionColumns(TableColumns, frozen=True):
    """The column names of a caption table."""

    caption: str | int = "caption"
    image: str | int = "image"
    id: str | int = "id"
    frame: str | int = "frame"


class CaptionSettings(SourceSettings, frozen=True):
    """The constructor settings of a `CaptionReader`."""

    columns: CaptionColumns = CaptionColumns()
    radiology_only: bool = True


class Caption(NamedTuple):
    """The record type of a `CaptionReader`. If `id` is None, it is derived from `text`."""

    id: str | None
    text: str
    image: ImageReference | None


class CaptionReader(DatasetReader[CaptionSettings, Caption]):
    """The base class of caption formats. Each direct subclass is an entry of CAPTION_FORMATS."""
