"""Search a directory tree for terminologies, caption datasets and question datasets."""

import os
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ...errors import InputError
from .base import DatasetReader
from .captions import CAPTION_FORMATS
from .questions import QUESTION_FORMATS

MAX_DEPTH = 6
IMAGE_DIRECTORY_NAMES = {"images", "imgs", "img", "figures"}
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".dcm")
# A directory with more image files than this is an image directory, regardless of its name.
MAX_IMAGE_FILE_COUNT = 50

SourceEntry = dict[str, str]


@dataclass(frozen=True)
class DiscoveredSources:
    """The `format` and `path` of each source, grouped by its key in params.yaml."""

    terminology: SourceEntry | None
    captions: dict[str, SourceEntry]
    datasets: dict[str, SourceEntry]


def discover_datasets(root: Path, excluded_directory: Path | None = None) -> DiscoveredSources:
    """Find the sources up to MAX_DEPTH levels below `root`, ignoring those in `excluded_directory`."""
    if not root.is_dir():
        raise InputError(f"{root}: no such directory. Pass the directory that contains your datasets.")
    directories = [
        directory
        for directory in _walk_directories(root.resolve())
        if not (excluded_directory and directory.is_relative_to(excluded_directory.resolve()))
    ]
    return DiscoveredSources(
        terminology=_find_terminology(directories),
        captions=_find_sources(directories, CAPTION_FORMATS),
        datasets=_find_sources(directories, QUESTION_FORMATS),
    )


def _walk_directories(root: Path) -> Iterator[Path]:
    """Yield the readable directories breadth-first, visiting each symlink target only once."""
    queue, visited_directories = deque([root]), set()
    while queue:
        directory = queue.popleft()
        if directory.resolve() in visited_directories:
            continue
        visited_directories.add(directory.resolve())
        with suppress(PermissionError):
            subdirectories = _list_subdirectories(directory)
            yield directory
            if len(directory.parts) - len(root.parts) < MAX_DEPTH:
                queue.extend(subdirectories)


def _list_subdirectories(directory: Path) -> list[Path]:
    subdirectories, image_count = [], 0
    with os.scandir(directory) as entries:
        for directory_entry in entries:
            name = directory_entry.name.lower()
            image_count += name.endswith(IMAGE_SUFFIXES)
            if image_count > MAX_IMAGE_FILE_COUNT:
                return []
            if (
                name not in IMAGE_DIRECTORY_NAMES
                and not name.startswith((".", "__"))
                and directory_entry.is_dir()
            ):
                subdirectories.append(directory / directory_entry.name)
    return sorted(subdirectories)


def _find_terminology(directories: Sequence[Path]) -> SourceEntry | None:
    for format_name, pattern in (("umls", "MRCONSO.RRF"), ("obo", "*.obo")):
        file_counts = {directory: len(list(directory.glob(pattern))) for directory in directories}
        if any(file_counts.values()):
            return {"format": format_name, "path": str(max(file_counts, key=file_counts.__getitem__))}
    return None


def _find_sources(
    directories: Sequence[Path], readers: Mapping[str, type[DatasetReader]]
) -> dict[str, SourceEntry]:
    entries = {}
    for format_name, reader in readers.items():
        matches: list[Path] = []
        for directory in directories:
            is_wrapper = directory.parent in matches and directory.name in reader.wrapper_directories
            with suppress(PermissionError):
                if not is_wrapper and reader.matches_directory(directory):
                    matches.append(directory)
        for match_number, directory in enumerate(matches, 1):
            entry_name = format_name if match_number == 1 else f"{format_name}_{match_number}"
            entries[entry_name] = {"format": format_name, "path": str(directory)}
    return entries
