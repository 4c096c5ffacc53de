"""Exclude private files from git, and redact local paths from exported results."""

import os
import re
import shutil
import subprocess
from collections.abc import Collection, Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from .errors import InputError
from .paths import ARTIFACTS, DVC_FILE, REPORTS_DIRECTORY, STUDIES_DIRECTORY

GENERATED_DIRECTORY_NAMES = (ARTIFACTS.root.name, REPORTS_DIRECTORY.name, STUDIES_DIRECTORY.name)
PATH_KEYS = {"path", "images", "accelerate_config", "predictions", "synonyms", "verdicts"}
PATH_SECTIONS = {"lists", "start_from"}  # every value is a path, except `lists.by`
MODEL_KEYS = {"checkpoint", "ner_model"}  # a published name or a directory
PATH_PREFIX_PATTERN = re.compile(r"(/|~|\.\.?/|file:).")
REDACTED_PATH = "(local path)"
# A pattern cannot contain a line break, so a wildcard matches it.
GITIGNORE_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "\\*?[ "} | {"\r": "?", "\n": "?"}
)


def exclude_from_git(paths: Iterable[Path]) -> None:
    """Add each of `paths` that is inside the current work tree to .git/info/exclude.

    Raises:
        InputError: If git tracks one of `paths`, which an exclude pattern does not affect.
    """
    if not (root := _find_work_tree(Path())):
        return
    relative_paths, prefix = set(), f"{str(root).rstrip('/')}/"
    resolve_directory = cache(os.path.realpath)  # a table's images share few directories
    for directory, name in map(os.path.split, paths):
        if (path := f"{resolve_directory(directory).rstrip('/')}/{name}").startswith(prefix):
            relative_paths.add(path.removeprefix(prefix))
    _add_exclude_patterns(root, relative_paths)
    if tracked_paths := relative_paths.intersection(_run_git(root, "ls-files", "-z").split("\0")):
        raise InputError(
            f"{root / min(tracked_paths)}: git tracks this file of a private table. Untrack the table and "
            "its images with `git rm -r --cached`, and remove them from any commit before you push. If it "
            "holds no patient data, mark it `public: true`."
        )


def protect_output(file: Path) -> None:
    """Make git ignore `file` in its enclosing work tree, before private data is written to it.

    Raises:
        InputError: If `file` is in a project's generated directory, or `git add -A` would still stage it.
    """
    absolute_file = file.resolve()
    for directory in absolute_file.parents:
        if directory.name in GENERATED_DIRECTORY_NAMES and (directory.parent / DVC_FILE).is_file():
            raise InputError(
                f"{file}: the pipeline may delete or share files in {directory.name}/. Write it elsewhere."
            )
    root = _find_work_tree(next(directory for directory in absolute_file.parents if directory.is_dir()))
    if not root or _is_ignored(root, absolute_file):
        return
    _add_exclude_patterns(root, [absolute_file.relative_to(root).as_posix()])
    if not _is_ignored(root, absolute_file):
        raise InputError(
            f"{file}: may receive private data, but git tracks it or a .gitignore re-includes it. Write it "
            "elsewhere, or untrack it with `git rm --cached`."
        )


def redact_paths(settings: Any, project_directory: Path = Path(), keys: tuple[str, ...] = ()) -> Any:
    """Return `settings` as plain dicts and lists, with `REDACTED_PATH` in place of every local path.

    Args:
        project_directory: The base of relative paths. A checkpoint that exists there is not a Hub id.
        keys: The key path of `settings` in the root mapping.
    """
    if isinstance(settings, Mapping):
        return {key: redact_paths(value, project_directory, (*keys, key)) for key, value in settings.items()}
    if isinstance(settings, list):
        return [redact_paths(value, project_directory, keys) for value in settings]
    if not isinstance(settings, str):
        return settings
    may_be_path = re.search(r"\w[/.]\w", settings) or keys[-1] in MODEL_KEYS
    is_path = (
        keys[-1] in PATH_KEYS
        or (PATH_SECTIONS.intersection(keys[-2:-1]) and keys[-1] != "by")
        or PATH_PREFIX_PATTERN.match(settings)
        or (may_be_path and (project_directory / settings).exists())
    )
    return REDACTED_PATH if is_path else settings


def _run_git(directory: Path, *arguments: str | Path) -> str:
    """Return the standard output of a git command, which is empty if it fails."""
    process = subprocess.run(["git", *arguments], cwd=directory, capture_output=True)
    return os.fsdecode(process.stdout).removesuffix("\n")


def _find_work_tree(directory: Path) -> Path | None:
    root = shutil.which("git") and _run_git(directory, "rev-parse", "--show-toplevel")
    return Path(root).resolve() if root else None


def _is_ignored(root: Path, file: Path) -> bool:
    return bool(_run_git(root, "check-ignore", file))


def _format_pattern(relative_path: str) -> bytes:
    return os.fsencode(f"/{relative_path.translate(GITIGNORE_ESCAPES)}")


def _add_exclude_patterns(root: Path, relative_paths: Collection[str]) -> None:
    """Add a pattern for each path, unless one for a parent directory is already in effect.

    DVC compiles every pattern at every command, which takes seconds for 20,000 images.
    """
    exclude_file = root / _run_git(root, "rev-parse", "--git-path", "info/exclude")
    existing_patterns = set(exclude_file.read_bytes().splitlines() if exclude_file.is_file() else [])

    @cache
    def is_excluded(directory: str) -> bool:
        if _format_pattern(directory) in existing_patterns and _is_ignored(root, root / directory):
            return True
        return "/" in directory and is_excluded(directory.rpartition("/")[0])

    patterns = {_format_pattern(path) for path in relative_paths if not is_excluded(path.rpartition("/")[0])}
    if new_patterns := sorted(patterns.difference(existing_patterns)):
        exclude_file.parent.mkdir(exist_ok=True)
        with exclude_file.open("ab") as file:
            file.write(b"\n".join([b"", *new_patterns, b""]))
