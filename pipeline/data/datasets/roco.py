"""Read ROCO (Pelka et al. 2018), in its GitHub or Kaggle layout."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ...errors import InputError
from ..images.image_index import create_file_reference
from ..tables.table_io import Row, open_text
from .base import read_annotations
from .caption_reader import Caption, CaptionReader, CaptionSettings

WRAPPER_DIRECTORIES = ("data", "all_data")
KAGGLE_FILE_NAMES = {
    "train": "radiologytraindata.csv",
    "validation": "radiologyvaldata.csv",
    "test": "radiologytestdata.csv",
}
KAGGLE_COLUMNS = ["id", "name", "caption"]


class RocoReader(CaptionReader):
    format = "roco"
    is_public = True
    optional_settings = ("radiology_only",)
    wrapper_directories = WRAPPER_DIRECTORIES

    def __init__(self, source: CaptionSettings) -> None:
        super().__init__(source)
        self.subsets = _find_subsets(source.path, source.radiology_only)
        if not self.subsets:
            raise InputError(
                f"{source.path}: no ROCO captions found. Set `path` to the directory that contains "
                "data/<split>/radiology/captions.txt or all_data/train/radiologytraindata.csv."
            )

    @staticmethod
    def matches_directory(directory: Path) -> bool:
        return bool(_find_subsets(directory, radiology_only=True))

    def list_files(self) -> list[Path]:
        return [path for subset in self.subsets for path in subset if path.exists()]

    def iter_records(self) -> Iterator[Caption]:
        for file, image_directory in self.subsets:
            key_prefix = image_directory.parent.relative_to(self.source.path).as_posix()
            for row in (
                read_annotations(file, KAGGLE_COLUMNS) if file.suffix == ".csv" else _read_caption_lines(file)
            ):
                caption_id = row.get_required_text("id")
                image = create_file_reference(
                    row, image_directory, row.get_text("name") or f"{caption_id}.jpg"
                )
                yield Caption(
                    caption_id, row.get_text("caption"), replace(image, key=f"{key_prefix}/{image.key}")
                )


def _read_caption_lines(path: Path) -> Iterator[Row]:
    """Parse captions.txt, which has an id, a tab and an unquoted caption on each line, and no header."""
    with open_text(path, newline="\n") as file:
        # Captions may contain carriage returns, so one ends a line only if an id and a tab follow it.
        lines = (line for text in file for line in re.split(r"\r+(?=\S+\t)", text))
        for line_number, line in enumerate(lines, 1):
            caption_id, _, caption = line.partition("\t")
            row = Row(path, f"line {line_number}", {"id": caption_id, "caption": caption})
            if len(caption_id.split()) > 1:
                raise row.create_error(
                    "expected an id, a tab and a caption. For other layouts, use `format: table`."
                )
            if line.strip():
                yield row


def _find_subsets(root: Path, radiology_only: bool) -> list[tuple[Path, Path]]:
    """Return the caption file and image directory of each split and category under `root`."""
    categories = ["radiology"] if radiology_only else ["radiology", "non-radiology"]
    for base_directory in (root, *(root / name for name in WRAPPER_DIRECTORIES)):
        subsets = []
        for split, kaggle_file_name in KAGGLE_FILE_NAMES.items():
            for category in categories:
                file = base_directory / split / category / "captions.txt"
                # Kaggle's image files are named by article, and only its CSV file maps ids to those names.
                if category == "radiology" and (base_directory / split / kaggle_file_name).is_file():
                    file = base_directory / split / kaggle_file_name
                if file.is_file():
                    subsets.append((file, base_directory / split / category / "images"))
        if subsets:
            return subsets
    return []
