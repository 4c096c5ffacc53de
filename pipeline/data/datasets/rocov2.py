"""Read ROCOv2 (Rückert et al. 2024), in its Zenodo layout."""

from collections.abc import Iterator
from pathlib import Path

from ...errors import InputError
from ..images.image_index import create_file_reference
from .base import find_files, find_image_directory, read_annotations
from .caption_reader import Caption, CaptionReader, CaptionSettings

FILE_NAMES = {split: [f"{split}_captions.csv"] for split in ("train", "valid", "test")}


class RocoV2Reader(CaptionReader):
    format = "rocov2"
    is_public = True
    optional_settings = ()

    def __init__(self, source: CaptionSettings) -> None:
        super().__init__(source)
        # The image directory is optional, and its name depends on the program that extracted the archive.
        self.subsets = [
            (file, find_image_directory(source.path, [f"{split}_images/{split}", f"{split}_images", split]))
            for split, file in find_files(source.path, FILE_NAMES).items()
        ]
        if not self.subsets:
            raise InputError(
                f"{source.path}: no ROCOv2 captions found. "
                "Set `path` to the directory with train_captions.csv."
            )

    @staticmethod
    def matches_directory(directory: Path) -> bool:
        return bool(find_files(directory, FILE_NAMES))

    def list_files(self) -> list[Path]:
        return [path for subset in self.subsets for path in subset if path]

    def iter_records(self) -> Iterator[Caption]:
        for file, image_directory in self.subsets:
            for row in read_annotations(file, ["ID", "Caption"]):
                caption_id = row.get_required_text("ID")
                image = (
                    create_file_reference(row, image_directory, f"{caption_id}.jpg")
                    if image_directory
                    else None
                )
                yield Caption(caption_id, row.get_text("Caption"), image)
