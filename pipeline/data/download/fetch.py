"""Download catalog datasets and extract their archives, with one directory per dataset."""

import zlib
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import BadZipFile, ZipFile

from ...errors import InputError
from .catalog import CATALOG, RemoteFile
from .transfer import download_file


def download_datasets(names: list[str], output_directory: Path) -> None:
    """Download each dataset to `output_directory/<name>`, unless that directory exists.

    Raises:
        InputError: After all datasets have been attempted, if any of them failed.
    """
    if unknown_names := [name for name in names if name not in CATALOG]:
        raise InputError(f'unknown dataset "{unknown_names[0]}". Choose from {", ".join(CATALOG)}.')
    errors = []
    for name in dict.fromkeys(names):
        catalog_entry, directory = CATALOG[name], output_directory / name
        print(
            f"{catalog_entry.title}. License: {catalog_entry.license}.\n{catalog_entry.note}".rstrip(),
            flush=True,
        )
        if not catalog_entry.files:
            print(f"This dataset requires a manual download. Save its files in {directory}.\n")
        elif directory.exists():
            print(f"Skipped: {directory} already exists. Move or delete it to download the dataset again.\n")
        else:
            try:
                _download_dataset(catalog_entry.files, directory)
            except InputError as error:
                errors.append(f"{name}: {error}")
                print(f"{name} was not downloaded.\n")
            else:
                print(f"Saved in {directory}.\n")
    if errors:
        raise InputError("\n".join(errors))


def _download_dataset(remote_files: tuple[RemoteFile, ...], directory: Path) -> None:
    # Dataset discovery ignores hidden directories, and a retry reuses the files that are complete.
    partial_directory = directory.with_name(f".{directory.name}.partial")
    try:
        partial_directory.mkdir(parents=True, exist_ok=True)
        for remote_file in remote_files:
            output_path = partial_directory / remote_file.name
            if not output_path.exists():
                (_download_archive if remote_file.is_archive else download_file)(remote_file.url, output_path)
        partial_directory.rename(directory)
    except OSError as error:
        raise InputError(
            f"{directory}: cannot be written ({error.strerror}). Free disk space or choose another directory."
        ) from error


def _download_archive(url: str, output_directory: Path) -> None:
    archive_file = output_directory.with_name(f"{output_directory.name}.zip")
    if not archive_file.exists():
        download_file(url, archive_file)
    try:
        _extract_archive(archive_file, output_directory, url)
    finally:
        archive_file.unlink()


def _extract_archive(archive_file: Path, output_directory: Path, url: str) -> None:
    """Extract atomically to `output_directory`, stripping leading directories that all members share."""
    with TemporaryDirectory(dir=output_directory.parent) as temporary_directory:
        root = Path(temporary_directory).resolve() / "contents"
        try:
            with ZipFile(archive_file) as archive:
                archive.extractall(root, _list_members(archive, root, url))
        except (BadZipFile, zlib.error) as error:
            raise InputError(f"{url}: not a valid zip archive ({error}). Try again later.") from error
        while len(children := list(root.iterdir())) == 1 and children[0].is_dir():
            root = children[0]
        root.rename(output_directory)


def _list_members(archive: ZipFile, root: Path, url: str) -> list[str]:
    names = [name for name in archive.namelist() if "__MACOSX" not in name and ".DS_Store" not in name]
    if not names:
        raise InputError(f"{url}: the archive is empty. Try again later.")
    for name in names:
        if not (root / name).resolve().is_relative_to(root):
            raise InputError(f'{url}: the archive member "{name}" resolves outside the output directory.')
    return names
