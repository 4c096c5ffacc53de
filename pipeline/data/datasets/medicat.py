"""Read MedICaT (Subramanian et al. 2020), a dataset of figures and captions from open-access papers."""

from collections.abc import Iterator
from pathlib import Path

from ...errors import InputError
from ..images.image_index import create_file_reference
from .base import find_image_directory, has_marker, read_annotations
from .caption_reader import Caption, CaptionReader, CaptionSettings

REQUIRED_COLUMNS = ["pdf_hash", "fig_uri", "s2_caption", "radiology"]
BOOLEANS = {"true": True, "false": False}


class MedicatReader(CaptionReader):
    format = "medicat"
    is_public = True
    optional_settings = ("images", "radiology_only")

    def __init__(self, source: CaptionSettings) -> None:
        super().__init__(source)
        if source.path.is_file():
            files = [source.path]
        else:
            files = _find_caption_files(source.path) or _find_caption_files(source.path / "release")
        if len(files) != 1:
            raise InputError(
                f"{source.path}: expected one JSON Lines file of MedICaT figures, and found {len(files)}. "
                "Set `path` to that file."
            )
        self.caption_file = files[0]
        self.image_directory = source.images or find_image_directory(self.caption_file.parent, ["figures"])

    @staticmethod
    def matches_directory(directory: Path) -> bool:
        return bool(_find_caption_files(directory))

    def list_files(self) -> list[Path]:
        return [path for path in (self.caption_file, self.image_directory) if path]

    def iter_records(self) -> Iterator[Caption]:
        for row in read_annotations(self.caption_file, REQUIRED_COLUMNS):
            if self.source.radiology_only and not row.get_mapped_value("radiology", BOOLEANS):
                continue
            file_name = f"{row.get_required_text('pdf_hash')}_{row.get_required_text('fig_uri')}"
            image = (
                create_file_reference(row, self.image_directory, file_name) if self.image_directory else None
            )
            yield Caption(file_name, row.get_text("s2_caption") or row.get_text("s2orc_caption"), image)


def _find_caption_files(directory: Path) -> list[Path]:
    # The release's other JSON Lines files (subcaptions and ROCO references) have no `radiology` key.
    return [file for file in sorted(directory.glob("*.jsonl")) if has_marker(file, '"radiology":')]
