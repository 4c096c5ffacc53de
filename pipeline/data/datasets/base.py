"""The base classes of dataset settings and readers, and helpers that locate a dataset's files."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, ClassVar, Self

from pydantic import AfterValidator, BaseModel, model_validator

from ...errors import InputError
from ..tables.table_io import Row, read_rows

PROBE_BYTE_COUNT = 16_384

# Path.expanduser raises RuntimeError for an unknown user, whereas this leaves the path unchanged.
ExpandedPath = Annotated[Path, AfterValidator(lambda path: Path(os.path.expanduser(path)))]  # noqa: PTH111


class TableColumns(BaseModel, extra="forbid", frozen=True):
    """The base class of `columns`. Each field is a column name, or a position if there is no header."""

    def get_overrides(self) -> dict[str, str | int]:
        return self.model_dump(exclude_defaults=True)

    @model_validator(mode="after")
    def _validate_positions(self) -> Self:
        overrides = self.get_overrides().values()
        positions = [value for value in overrides if isinstance(value, int)]
        if positions and len(positions) < len(overrides):
            raise ValueError("use either column names or, for a file with no header, positions")
        if positions and min(positions) < 1:
            raise ValueError("column positions count from 1")
        return self


class SourceSettings(BaseModel, extra="forbid", frozen=True):
    """The settings common to the entries of `captions` and `datasets` in params.yaml."""

    format: str
    path: ExpandedPath
    images: ExpandedPath | None = None
    public: bool = False


class DatasetReader[Settings: SourceSettings, Record](ABC):
    """A reader for one dataset format. Readers do not decode images.

    Attributes:
        format: The value of `format` in params.yaml that selects this reader.
        optional_settings: The settings that apply besides `format` and `path`.
        is_public: Whether the format is that of a published dataset. Any other is treated as patient data,
            unless `optional_settings` has `public` and the user sets it.
        wrapper_directories: Subdirectories of a dataset that `matches_directory` also accepts.
    """

    format: ClassVar[str]
    optional_settings: ClassVar[tuple[str, ...]] = ("images",)
    is_public: ClassVar[bool] = False
    wrapper_directories: ClassVar[tuple[str, ...]] = ()

    def __init__(self, source: Settings) -> None:
        if not source.path.exists():
            raise InputError(
                f"{source.path}: no such file or directory. "
                "Correct `path`, or run `kgvqa configure --data ROOT`."
            )
        if source.images and not source.images.is_dir():
            raise InputError(f"{source.images}: no such directory. Set `images` to the image directory.")
        self.source = source

    @staticmethod
    def matches_directory(directory: Path) -> bool:
        """Return whether `directory` contains a dataset in this format, for `kgvqa configure`."""
        return False

    @abstractmethod
    def list_files(self) -> list[Path]:
        """Return the files and image directories that `iter_records` depends on."""

    @abstractmethod
    def iter_records(self) -> Iterator[Record]:
        """Yield one record per question or caption."""


def index_readers[Reader: DatasetReader](readers: Iterable[type[Reader]]) -> dict[str, type[Reader]]:
    """Return `readers` keyed and sorted by format name."""
    return {reader.format: reader for reader in sorted(readers, key=lambda reader: reader.format)}


def validate_format(name: str, readers: Mapping[str, type[DatasetReader]]) -> str:
    """Return `name`, raising ValueError if it is not a key of `readers`."""
    if name not in readers:
        raise ValueError(f"unknown format {name!r}. Choose from {', '.join(readers)}")
    return name


def validate_optional_settings(source: SourceSettings, readers: Mapping[str, type[DatasetReader]]) -> None:
    """Raise ValueError if `source` overrides a setting that only applies to other formats."""
    for setting, field in type(source).model_fields.items():
        formats = [name for name, reader in readers.items() if setting in reader.optional_settings]
        if formats and source.format not in formats and getattr(source, setting) != field.default:
            raise ValueError(f"`{setting}` is only for the format {' or '.join(formats)}. Remove it")


def read_annotations(path: Path, required_columns: Sequence[str]) -> Iterator[Row]:
    """Iterate over the rows of a published dataset's table, whose column names are fixed."""
    hint = "Check the source's `format`. With `format: table`, `columns` sets the column names."
    return read_rows(path, required_columns, missing_column_hint=hint)


def find_first_file(directory: Path, names: Iterable[str]) -> Path | None:
    return next((directory / name for name in names if (directory / name).is_file()), None)


def find_files[Key](directory: Path, names_by_key: Mapping[Key, Sequence[str]]) -> dict[Key, Path]:
    """Return the first existing file for each key, omitting keys that have none."""
    return {key: file for key, names in names_by_key.items() if (file := find_first_file(directory, names))}


def has_marker(path: Path, marker: str) -> bool:
    """Return whether `marker` occurs in the first PROBE_BYTE_COUNT bytes of `path`."""
    with path.open("rb") as file:
        return marker.encode() in file.read(PROBE_BYTE_COUNT)


def find_image_directory(root: Path, names: Sequence[str]) -> Path | None:
    """Return the first of `names` that is a directory in `root`.

    Raises:
        InputError: If there is none, but a ZIP archive with one of these names exists.
    """
    for name in names:
        if (root / name).is_dir():
            return root / name
    if archive := find_first_file(root, (f"{name}.zip" for name in names)):
        raise InputError(f'{archive}: the images are not extracted. Run: unzip "{archive}" -d "{root}"')
    return None


def require_image_directory(root: Path, names: Sequence[str]) -> Path:
    """Return `find_image_directory(root, names)`, raising InputError if there is none."""
    if directory := find_image_directory(root, names):
        return directory
    expected_names = " or ".join(f'"{name}"' for name in names)
    raise InputError(
        f"{root}: no image directory named {expected_names}. Add it, or set `images` to its path."
    )
