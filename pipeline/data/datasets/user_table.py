"""Read a user-supplied table, stored in one file or a directory, and resolve its images."""

import ntpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path, PurePath
from typing import Literal

from ...errors import InputError
from ...json_io import read_json
from ..images.image_index import ImageReference, create_embedded_reference, create_file_reference
from ..tables.table_io import TABLE_READERS, Row, abbreviate_text, normalize_id, read_rows
from .image_cells import read_image_cell, resolve_row_references

MAX_EMBEDDED_BYTES = 2 * 2**30
IMAGE_COLUMN_ALIASES = (
    *("file_name", "image_path", "image_name", "image_file", "img", "img_path", "img_name"),
    *("figure_path", "images"),
)
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".dcm", ".dicom")
HUB_INFO_FILE_NAMES = ("dataset_infos.json", "dataset_info.json", "dataset_dict.json")
SAVED_STATE_FILE = "state.json"  # written by `save_to_disk` of Hugging Face Datasets

SplitName = Literal["train", "validation", "test"]

SPLIT_NAMES: dict[str, SplitName] = {
    "train": "train",
    "training": "train",
    "validation": "validation",
    "validate": "validation",
    "valid": "validation",
    "val": "validation",
    "dev": "validation",
    "test": "test",
    "testing": "test",
}


def parse_split_name(name: str) -> SplitName | None:
    """Return the split in a file or directory name, such as trainset or vqaTest, if it has exactly one."""
    words = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())
    words = [re.sub("(set|data|split)$", "", word) for word in words]
    splits = {SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES}
    return splits.pop() if len(splits) == 1 else None


@dataclass
class UserTable:
    """A table whose rows contain image paths or embedded images.

    Attributes:
        path: A table file, or a directory of table files with the same extension.
        image_directory: The base of relative image paths. Defaults to the table's directory.
        required_columns, aliases, overrides, missing_column_hint: The arguments of `read_rows`.
    """

    path: Path
    image_directory: Path | None
    required_columns: Sequence[str]
    aliases: Mapping[str, Sequence[str]] = field(default_factory=dict)
    overrides: Mapping[str, str | int] = field(default_factory=dict)
    missing_column_hint: str = (
        "Set the column names in `columns` or, if the file has no header, their positions counting from 1."
    )
    _embedded_images: dict[str, ImageReference] = field(default_factory=dict, init=False)
    _image_files: dict[tuple[Path, str], ImageReference] = field(default_factory=dict, init=False)
    _embedded_byte_count: int = field(default=0, init=False)

    def list_table_files(self) -> list[Path]:
        if not self.path.is_dir():
            return [self.path]
        # A Hugging Face dataset stores its shards in data/ and its metadata files at the top level.
        files = sorted(self.path.glob("data/*.parquet")) or _list_tables(self.path)
        if not files:  # One directory per split, as in Hugging Face's ImageFolder: train/metadata.csv.
            directories = sorted([*self.path.glob("*/"), *self.path.glob("data/*/")])
            files = [file for path in directories if _is_split_directory(path) for file in _list_tables(path)]
        suffixes = sorted({file.suffix.lower() for file in files})
        if len(suffixes) != 1:
            contents = f"tables in several formats ({', '.join(suffixes)})" if suffixes else "no table"
            raise InputError(f"{self.path}: the directory contains {contents}. Set `path` to the table file.")
        return files

    def iter_rows(self) -> Iterator[Row]:
        for file in self.list_table_files():
            yield from self._read_file(file)

    def infer_split(self, row: Row, image: ImageReference) -> SplitName | None:
        """Return the split in the name of the row's file or its subdirectory, if `path` is a directory."""
        if row.file == self.path:
            return None
        subdirectory = row.file.parent.relative_to(self.path)
        split = parse_split_name(str(subdirectory)) or parse_split_name(row.file.stem)
        if not split and row.file.stem == "metadata":  # An ImageFolder with one table for all splits.
            return parse_split_name(str(PurePath(image.key).parent))
        return split

    def get_image(self, row: Row) -> ImageReference | None:
        """Return the image of `row`, or None if its image cell is empty."""
        cell = read_image_cell(row)
        if not cell:
            return None
        if isinstance(cell, bytes):
            image = self._intern_embedded_image(row, cell)
        else:
            image = self._get_image_file(row, cell)
        if not (frame := normalize_id(row.get_text("frame"))):
            return image
        if not re.fullmatch("[0-9]{1,9}", frame):
            raise row.create_error(
                f'"{row.get_column_name("frame")}" is "{frame}". Use a zero-based frame index.'
            )
        return image.with_frame(int(frame))

    def get_required_image(self, row: Row) -> ImageReference:
        if (image := self.get_image(row)) is None:
            raise row.create_empty_cell_error("image")
        return image

    def list_files(self) -> list[Path]:
        """Return the table files and the existing image files that they reference.

        The image directory itself is not listed, because it may contain unrelated files or the project.
        """
        image_paths = set()
        for file in self.list_table_files():
            for row in self._read_file(file):
                cell = read_image_cell(row)
                if isinstance(cell, bytes) and file.suffix.lower() in (".parquet", ".arrow"):
                    break  # The file embeds its images, so it references no image files.
                if cell and isinstance(cell, str) and (image_path := self._get_image_file(row, cell).path):
                    image_paths.add(image_path)
        existing_paths = sorted(filter(Path.is_file, image_paths), key=lambda path: str(path).split("/"))
        if image_paths and not existing_paths:
            raise InputError(
                f"{self.path}: none of its {len(image_paths):,} images was found, such as "
                f"{abbreviate_text(str(min(image_paths)))}. "
                "Set `images` to the base directory of the image paths."
            )
        return [*self.list_table_files(), *existing_paths]

    @cached_property
    def _base_directory(self) -> Path:
        return self.image_directory or (self.path if self.path.is_dir() else self.path.parent)

    def _read_file(self, file: Path) -> Iterator[Row]:
        # If images are optional, a column such as `file_name` may hold values that are not image paths.
        has_images = "image" in self.required_columns or file.stem == "metadata"
        image_aliases = (*IMAGE_COLUMN_ALIASES, *self.aliases.get("image", ())) if has_images else ()
        rows = read_rows(
            file,
            self.required_columns,
            aliases={**self.aliases, "image": image_aliases},
            overrides=self.overrides,
            missing_column_hint=self.missing_column_hint,
        )
        return resolve_row_references(rows, file == self.path) if file.suffix.lower() == ".tsv" else rows

    def _is_in_split_directory(self, file: Path) -> bool:
        return file != self.path and file.parent != self.path and bool(parse_split_name(file.parent.name))

    def _get_image_file(self, row: Row, name: str) -> ImageReference:
        if not (image := self._image_files.get((row.file, name))):
            image = self._image_files[row.file, name] = self._resolve_image_file(row, name)
        return image

    def _resolve_image_file(self, row: Row, name: str) -> ImageReference:
        """Return a reference to the file `name`, which may omit its extension."""
        is_relative = "://" not in name and not ntpath.splitdrive(name)[0]
        if is_relative and not self.image_directory and self._is_in_split_directory(row.file):
            name = str(row.file.parent.relative_to(self.path) / name)
        image = create_file_reference(row, self._base_directory, name)
        path = image.path or self._base_directory / image.key
        if path.suffix.lower() in IMAGE_SUFFIXES or path.is_file():
            return image
        matches = _find_files_with_image_suffix(path)
        if len(matches) > 1:
            file_names = " and ".join(match.name for match in matches)
            raise row.create_error(f'the image "{name}" matches {file_names}. Add the extension.')
        # The key omits the inferred extension, so that ids do not depend on which files exist.
        return replace(image, path=matches[0]) if matches else image

    def _intern_embedded_image(self, row: Row, content: bytes) -> ImageReference:
        """Return one shared reference per distinct `content`, so that repeated images use no extra memory."""
        image = create_embedded_reference(content)
        if image.key not in self._embedded_images:
            self._embedded_byte_count += len(content)
        if self._embedded_byte_count > MAX_EMBEDDED_BYTES:
            raise row.create_error(
                f"more than {MAX_EMBEDDED_BYTES // 2**30} GiB of embedded images. "
                "Save them as files, and put their paths in the table."
            )
        return self._embedded_images.setdefault(image.key, image)


def _is_split_directory(directory: Path) -> bool:
    return bool(parse_split_name(directory.name)) or _is_saved_dataset(directory)


def _is_saved_dataset(directory: Path) -> bool:
    return (directory / SAVED_STATE_FILE).is_file() and (directory / "dataset_info.json").is_file()


def _list_saved_shards(directory: Path) -> list[Path]:
    """Return the shards of a saved dataset. Its directory may also contain the cache files of `map`."""
    state_file = directory / SAVED_STATE_FILE
    try:
        shards = [directory / Path(entry["filename"]).name for entry in read_json(state_file)["_data_files"]]
    except OSError, ValueError, KeyError, TypeError:
        raise InputError(f"{state_file}: has no list of shards. Run `save_to_disk` again.") from None
    if missing_shard := next((shard for shard in shards if not shard.is_file()), None):
        raise InputError(f"{missing_shard}: no such file. Copy the dataset again.")
    return shards


def _list_tables(directory: Path) -> list[Path]:
    if _is_saved_dataset(directory):
        return _list_saved_shards(directory)
    return sorted(
        file
        for file in directory.iterdir()
        if file.suffix.lower() in TABLE_READERS.keys() - {".txt"}
        and not file.name.startswith((".", "~"))
        and file.name not in HUB_INFO_FILE_NAMES
    )


def _find_files_with_image_suffix(stem_path: Path) -> list[Path]:
    """Return at most one file per suffix, since both cases match on a case-insensitive file system."""
    matches = []
    for suffix in IMAGE_SUFFIXES:
        candidates = (Path(f"{stem_path}{suffix}"), Path(f"{stem_path}{suffix.upper()}"))
        matches += [path for path in candidates if path.is_file()][:1]
    return matches
