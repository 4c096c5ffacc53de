"""Cache the index of a graph by the content of its files.

The cache directory holds `DIGEST/`, an index, and for each indexed path a JSON record with its digest and
its files' metadata. An index is deleted once no record of an existing path refers to it. Writers hold a
lock and publish by renaming, so readers need no lock.
"""

import json
import logging
import os
import shutil
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import xxhash

from ..errors import InputError
from ..paths import CACHE_DIRECTORY_VARIABLE, get_user_cache_directory
from .index import Index, build_index, load_index, save_index
from .readers import TripleColumns, list_triple_files, read_triples
from .readers.files import iter_blocks

MIN_CACHED_BYTES = 250_000  # Smaller input is indexed in memory in a fraction of a second.
# A file that changed this recently can change again without a new timestamp, so its metadata is not trusted.
TIMESTAMP_RESOLUTION_NS = 2_000_000_000
INDEX_ERRORS = (OSError, EOFError, ValueError)

logger = logging.getLogger(__name__)


def get_cache_directory() -> Path:
    return get_user_cache_directory() / "triple_indexes"


def open_index(path: Path, columns: TripleColumns) -> Index:
    """Return the index of `path`, building it only if the cache has none for the same content."""
    files = list_triple_files(path)
    if sum(file.stat().st_size for file in files) < MIN_CACHED_BYTES:
        return build_index(read_triples(path, columns))
    directory = get_cache_directory()
    record_file = directory / f"{xxhash.xxh3_128_hexdigest(os.fsencode(path.absolute()))}.json"
    record = _read_record(record_file)
    if record.get("signature") == _compute_signature(files, columns):
        with suppress(*INDEX_ERRORS):
            return load_index(directory / record["digest"])

    from filelock import FileLock

    try:
        directory.mkdir(0o700, parents=True, exist_ok=True)
        directory.chmod(0o700)
        with FileLock(directory / "lock"):
            return _update_cache(path, columns, record_file)
    except OSError as error:
        logger.warning(
            "The index of %s cannot be cached in %s: %s. Set %s to a writable directory.",
            *(path, directory, error.strerror or error, CACHE_DIRECTORY_VARIABLE),
        )
        return build_index(read_triples(path, columns))


def _update_cache(path: Path, columns: TripleColumns, record_file: Path) -> Index:
    directory, files, start_time = record_file.parent, list_triple_files(path), time.time_ns()
    signature = _compute_signature(files, columns)
    is_settled = all(start_time - file.stat().st_ctime_ns > TIMESTAMP_RESOLUTION_NS for file in files)
    digest = _compute_digest(files, columns)
    try:
        index = load_index(directory / digest)
    except INDEX_ERRORS:
        logger.info("Indexing %s. The index is cached in %s.", path, directory)
        index = build_index(read_triples(path, columns))
        if _compute_signature(list_triple_files(path), columns) != signature:
            raise InputError(f"{path} changed while it was read. Wait until it is complete.") from None
        staging_directory = directory / "staging"
        for stale_directory in (staging_directory, directory / digest):
            shutil.rmtree(stale_directory, ignore_errors=True)
        staging_directory.mkdir()
        save_index(index, staging_directory)
        index = load_index(staging_directory.rename(directory / digest))
    record = {"path": str(path.absolute()), "digest": digest, "signature": signature if is_settled else None}
    record_file.write_text(json.dumps(record))
    _delete_unused_indexes(directory)
    return index


def _read_record(record_file: Path) -> dict[str, Any]:
    """Return the record, or {} if it is missing or partly written."""
    try:
        return json.loads(record_file.read_bytes())
    except OSError, ValueError:
        return {}


def _delete_unused_indexes(directory: Path) -> None:
    digests = set()
    for record_file in list(directory.glob("*.json")):
        if (record := _read_record(record_file)) and Path(record["path"]).exists():
            digests.add(record["digest"])
        else:
            record_file.unlink()
    for index_directory in list(directory.glob("*/")):
        if index_directory.name not in digests:
            shutil.rmtree(index_directory, ignore_errors=True)  # Existing memory maps stay valid.


def _compute_signature(files: list[Path], columns: TripleColumns) -> str:
    """Describe the input by metadata that any write changes. Unlike mtime, ctime cannot be restored."""
    statuses = [(file.name, file.stat()) for file in files]
    metadata = [
        (name, status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns)
        for name, status in statuses
    ]
    return json.dumps([_hash_source_code(), columns.model_dump(), metadata])


def _compute_digest(files: list[Path], columns: TripleColumns) -> str:
    # A file's name selects its format, and is the default source of its triples.
    contents = [(file.name, _hash_file(file)) for file in files]
    return xxhash.xxh3_128_hexdigest(
        json.dumps([_hash_source_code(), columns.model_dump(), contents]).encode()
    )


def _hash_file(file: Path) -> str:
    digest = xxhash.xxh3_128()
    for block in iter_blocks(file):
        digest.update(block)
    return digest.hexdigest()


@cache
def _hash_source_code() -> str:
    """Hash this package, so that a change to parsing or to keys invalidates every index."""
    source_files = sorted(Path(__file__).parent.rglob("*.py"))
    return xxhash.xxh3_128_hexdigest(b"".join(file.read_bytes() for file in source_files))
