"""List and open the files of a graph, and enforce the size limits."""

import bz2
import gzip
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from ...errors import InputError

MAX_TRIPLES = 20_000_000  # including duplicates
MAX_TOTAL_BYTES = 4_000_000_000  # of all files as stored, and of each after decompression
BATCH_SIZE = 200_000
OPENERS: dict[str, Callable[..., IO[Any] | Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": zstd.open,
}
JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
TABLE_SUFFIXES = (".csv", ".tsv", ".sif", ".json", *JSON_LINES_SUFFIXES, ".parquet")
RDF_SUFFIXES = (".nt", ".nq", ".ttl", ".trig", ".rdf", ".owl", ".jsonld")
UNSUPPORTED_SUFFIXES = {
    **dict.fromkeys((".xlsx", ".xls", ".ods", ".numbers"), 'Save the sheet as "CSV UTF-8".'),
    **dict.fromkeys((".zip", ".tar", ".tgz", ".7z"), "Extract the archive."),
    **dict.fromkeys((".graphml", ".gexf", ".gml"), "Export the graph as node-link JSON or as CSV."),
    ".obo": "Use the ontology's OWL release, or set terminology.path to this file.",
}
EDGE_FILE_PATTERN = re.compile(r"(?i)(?<![a-z])(?:edges?|relationships?|rels)(?![a-z])")
SIZE_ADVICE = "Keep only the entities and relations that questions ask about."


def get_format_suffix(file: Path) -> str:
    """Return the lowercase suffix that precedes any compression suffix: ".tsv" for "edges.tsv.gz"."""
    return _strip_compression_suffix(file).suffix.lower()


def list_triple_files(path: Path) -> list[Path]:
    """List the files that `read_triples` reads.

    For a file, these are the file and then its node table: "x-nodes.tsv" beside "x-edges.sif.gz". For a
    directory, they are its tables and RDF files, or only en_*.csv if it has any.

    Raises:
        InputError: If there is no such file, or the files exceed `MAX_TOTAL_BYTES` together.
    """
    if not path.exists():
        raise InputError(f"{path} does not exist. Name a file of triples, or a directory of such files.")
    if path.is_dir():
        suffixes = TABLE_SUFFIXES + RDF_SUFFIXES
        # SLAKE's files without the prefix hold the same tables in Chinese.
        files = sorted(path.glob("en_*.csv")) or _list_directory(path, suffixes)
        if not files:
            raise InputError(f"{path} has no file of triples. Add one that ends in {', '.join(suffixes)}.")
    elif path.is_file():
        files = [path, *_find_node_files(path)]
    else:
        raise InputError(f"{path} is not a regular file. Save the triples to a file first.")
    validate_byte_count(path, sum(file.stat().st_size for file in files), MAX_TOTAL_BYTES)
    return files


def validate_byte_count(path: Path, byte_count: int, limit: int) -> None:
    if byte_count > limit:
        raise InputError(f"{path} is larger than the limit of {limit / 1e9:g} GB. {SIZE_ADVICE}")


def validate_triple_count(path: Path, triple_count: int) -> None:
    if triple_count > MAX_TRIPLES:
        raise InputError(f"{path} has more than the limit of {MAX_TRIPLES:,} triples. {SIZE_ADVICE}")


def iter_blocks(file: Path) -> Iterator[bytes]:
    """Yield the decompressed content of `file`, and raise InputError once it exceeds `MAX_TOTAL_BYTES`."""
    byte_count = 0
    with open_stream(file, "rb") as stream:
        while block := stream.read(1 << 22):
            byte_count += len(block)
            validate_byte_count(file, byte_count, MAX_TOTAL_BYTES)
            yield block


def count_lines(file: Path, has_row_per_line: bool) -> int:
    """Count line feeds, and raise InputError as soon as `file` is known to exceed a limit."""
    line_count = 0
    for block in iter_blocks(file):
        line_count += block.count(b"\n")
        if has_row_per_line:
            validate_triple_count(file, line_count - 1)  # One line may be a header.
    return line_count


@contextmanager
def open_stream(file: Path, mode: str = "rt") -> Iterator[IO[Any]]:
    """Open a file that may be compressed, converting decoding and OS errors to InputError."""
    open_file = OPENERS.get(file.suffix.lower(), open)
    try:
        with open_file(file, mode, encoding="utf-8-sig" if mode == "rt" else None) as stream:
            yield stream
    except UnicodeDecodeError:
        raise InputError(f'{file}: not UTF-8 text. Save it as UTF-8 (in Excel, "CSV UTF-8").') from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError) as error:
        raise InputError(f"{file}: cannot be read: {getattr(error, 'strerror', None) or error}.") from None


def _strip_compression_suffix(file: Path) -> Path:
    return file.with_suffix("") if file.suffix.lower() in OPENERS else file


def _list_directory(directory: Path, suffixes: tuple[str, ...]) -> list[Path]:
    candidates = set(directory.glob("[!.~]*"))  # excludes hidden files and spreadsheet lock files
    # `gunzip --keep` leaves both forms of a file.
    candidates -= {
        file
        for file in candidates
        if file.suffix.lower() in OPENERS and _strip_compression_suffix(file) in candidates
    }
    return sorted(file for file in candidates if get_format_suffix(file) in suffixes and file.is_file())


def _find_node_files(file: Path) -> list[Path]:
    stem = _strip_compression_suffix(file).stem
    if not EDGE_FILE_PATTERN.search(stem):
        return []
    node_stems = {EDGE_FILE_PATTERN.sub(word, stem).lower() for word in ("nodes", "node")}
    siblings = _list_directory(file.parent, TABLE_SUFFIXES)
    return [sibling for sibling in siblings if _strip_compression_suffix(sibling).stem.lower() in node_stems]
