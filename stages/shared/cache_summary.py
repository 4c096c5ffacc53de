"""The summary beside an image cache, from which later stages identify its content without reading it."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from pipeline.json_io import read_json, write_json

SUMMARY_FILE = "summary.json"


@dataclass(frozen=True)
class CacheSummary:
    precision: dict[str, str]  # as `ModelOrigin.feature_precision`
    image_digests: dict[str, str]  # of each image's features or pixels, by key


def write_cache_summary(array_file: Path, keys: Sequence[str], precision: dict[str, str]) -> None:
    rows = np.load(array_file, mmap_mode="r") if keys else []
    digests = {key: hashlib.sha256(row).hexdigest()[:32] for key, row in zip(keys, rows, strict=True)}
    write_json(array_file.with_name(SUMMARY_FILE), asdict(CacheSummary(precision, digests)))


def read_cache_summary(directory: Path) -> CacheSummary:
    return CacheSummary(**read_json(directory / SUMMARY_FILE))
