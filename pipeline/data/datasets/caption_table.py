"""Read captions from a user-supplied table."""

from collections.abc import Iterator
from pathlib import Path

from ..tables.table_io import normalize_id
from .caption_reader import Caption, CaptionReader, CaptionSettings
from .user_table import UserTable


class CaptionTableReader(CaptionReader):
    format = "table"
    optional_settings = ("images", "columns", "public")

    def __init__(self, source: CaptionSettings) -> None:
        super().__init__(source)
        self.table = UserTable(
            source.path, source.images, ["caption"], {"caption": ["text"]}, source.columns.get_overrides()
        )

    def list_files(self) -> list[Path]:
        return self.table.list_files()

    def iter_records(self) -> Iterator[Caption]:
        for row in self.table.iter_rows():
            yield Caption(
                normalize_id(row.get_text("id")) or None, row.get_text("caption"), self.table.get_image(row)
            )
