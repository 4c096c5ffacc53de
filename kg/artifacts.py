"""Resolve a user's path to a project's artifacts, or to the files of a terminology."""

import os
from pathlib import Path

from .errors import InputError
from .paths import ARTIFACTS_DIRECTORY, GraphPaths
from .terminology.config import REQUIRED_RRF_FILES, TerminologyConfig
from .terminology.tables import get_table_path

type PathLike = str | os.PathLike[str]


def resolve_path(path: PathLike) -> Path:
    """Return the absolute path, with `~` expanded.

    Raises:
        InputError: If `path` is not a path, or does not exist.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Expected the path of a terminology or a project, got {type(path).__name__}.")
    resolved_path = Path(os.path.expanduser(path)).resolve()  # noqa: PTH111 (see path_types.py)
    if not resolved_path.exists():
        raise InputError(f"{resolved_path} does not exist.")
    return resolved_path


def find_artifacts(path: Path) -> GraphPaths | None:
    """Return the artifacts of `path`, which is a project, its artifacts directory, or the graph in that."""
    candidates = [GraphPaths(path / ARTIFACTS_DIRECTORY), GraphPaths(path)]
    if (parent_artifacts := GraphPaths(path.parent)).graph == path:
        candidates.append(parent_artifacts)
    for artifacts in candidates:
        if artifacts.checks.is_dir() or artifacts.graph_stats.is_file() or _has_tables(artifacts.terminology):
            return artifacts
    return None


def find_terminology(path: Path) -> Path | TerminologyConfig:
    """Return the directory of converted tables at `path`, or the config that reads its OBO or RRF files.

    Raises:
        InputError: If `path` has neither.
    """
    if _has_tables(path):
        return path
    if path.is_file() and path.suffix.upper() == ".RRF":
        raise InputError(f"{path} is one file of a UMLS release. Pass its directory.")
    if any(
        (directory / name).is_file() for directory in (path, path / "META") for name in REQUIRED_RRF_FILES
    ):
        return TerminologyConfig(format="umls", path=path)
    if path.is_file() or any(path.glob("*.obo")):
        return TerminologyConfig(format="obo", path=path)
    if not (artifacts := find_artifacts(path)):
        raise InputError(
            f"{path} has no .obo file, no UMLS release (MRCONSO.RRF) and no kgvqa artifacts. Pass the "
            "directory that contains one of them."
        )
    if not _has_tables(artifacts.terminology):
        raise InputError(f"{artifacts.terminology} has no terminology. Run `dvc repro read_terminology`.")
    return artifacts.terminology


def _has_tables(directory: Path) -> bool:
    return get_table_path(directory, "names").is_file()
