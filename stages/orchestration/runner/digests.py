"""Content hashes of files and directories, cached by inode, size and timestamps."""

import hashlib
import json
import os
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from pipeline.paths import STATE_DIRECTORY

# Two writes within this interval may have the same modification time.
MIN_CACHED_AGE_NS = 2 * 10**9
IGNORED_DIRECTORIES = ("__pycache__", ".git")


def hash_value(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def hash_files(paths: Iterable[Path]) -> str:
    """Return one hash of the names and contents of all the files at or under `paths`."""
    STATE_DIRECTORY.mkdir(exist_ok=True)
    with closing(sqlite3.connect(STATE_DIRECTORY / "digests.sqlite", timeout=600)) as cache:
        cache.execute("CREATE TABLE IF NOT EXISTS files (path BLOB PRIMARY KEY, stamp TEXT, digest BLOB)")
        files = [
            (root.name + path[len(str(root)) :], path)
            for root in paths
            for path in _walk_files(str(root), set())
        ]
        stats = {path: os.stat(path) for _, path in files}  # noqa: PTH116  (pathlib doubles the time)
        digests, uncached_files = {}, {}
        with cache:
            cache.execute("BEGIN")  # one file lock, instead of one for each query
            for path, stat in stats.items():
                query = "SELECT digest FROM files WHERE path = ? AND stamp = ?"
                if row := cache.execute(query, _get_cache_key(path, stat)).fetchone():
                    digests[path] = row[0]
                else:
                    uncached_files[path] = stat
        if uncached_files:
            digests |= _hash_uncached_files(uncached_files, cache)
    return hashlib.sha256(
        b"".join(os.fsencode(name) + b"\0" + digests[path] for name, path in files)
    ).hexdigest()


def hash_directory(directory: Path) -> str:
    """Return a hash of the content of `directory`, which does not depend on its name or location."""
    return hash_files(sorted(path for path in directory.glob("*") if path.name not in IGNORED_DIRECTORIES))


def _hash_uncached_files(files: dict[str, os.stat_result], cache: sqlite3.Connection) -> dict[str, bytes]:
    """Return each file's SHA-256. Digests are committed to `cache` every second, and on an interrupt."""
    from tqdm import tqdm  # slow to import, and most calls hash nothing

    digests, committed_at = {}, time.monotonic()
    new_rows: list[tuple[bytes, str, bytes]] = []

    def commit_rows() -> None:
        with cache:
            cache.executemany("REPLACE INTO files VALUES (?, ?, ?)", new_rows)
        new_rows.clear()

    total_bytes = sum(stat.st_size for stat in files.values())
    try:
        with tqdm(
            desc="Hashing", total=total_bytes, unit="B", unit_scale=True, delay=2, disable=None
        ) as progress_bar:
            for path, stat in files.items():
                with Path(path).open("rb") as file:
                    is_cacheable = time.time_ns() - stat.st_ctime_ns > MIN_CACHED_AGE_NS
                    digests[path] = hashlib.file_digest(file, "sha256").digest()
                if is_cacheable:
                    new_rows.append((*_get_cache_key(path, stat), digests[path]))
                if time.monotonic() - committed_at > 1:
                    commit_rows()
                    committed_at = time.monotonic()
                progress_bar.update(stat.st_size)
    finally:
        commit_rows()
    return digests


def _get_cache_key(path: str, stat: os.stat_result) -> tuple[bytes, str]:
    return os.fsencode(path), f"{stat.st_ino} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"


def _walk_files(path: str, ancestors: set[Path]) -> Iterator[str]:
    if os.path.isfile(path):  # noqa: PTH113
        yield path
    elif Path(path).is_dir() and (resolved_path := Path(path).resolve()) not in ancestors:
        for directory_entry in sorted(os.scandir(path), key=lambda directory_entry: directory_entry.name):
            if directory_entry.is_file():
                yield directory_entry.path
            elif directory_entry.name not in IGNORED_DIRECTORIES:
                yield from _walk_files(directory_entry.path, ancestors | {resolved_path})
