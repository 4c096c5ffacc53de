"""Exclude private inputs from git, and keep what derives from them off every remote but `private_remote`."""

import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel

from pipeline.data.datasets.captions import CaptionSource
from pipeline.errors import InputError
from pipeline.models.manifest import CONFIG_FILE
from pipeline.origin import ORIGIN_FILE, read_origin
from pipeline.paths import DVC_FILE
from pipeline.privacy import exclude_from_git

from .schema import DatasetEntry, Params
from .validation import add_error_context

# The options of every output that can hold private data. DVC does not interpolate ${…} in them.
OPTIONS_PATTERN = re.compile(r"&data \{.*\}")
PUSH_ENABLED, PUSH_DISABLED = "&data {push: true}", "&data {push: false}"


def exclude_private_data(params: Params) -> None:
    """Protect private inputs using only `params`, so that unreadable sources are protected too."""
    sources: list[CaptionSource | DatasetEntry] = [*params.captions.values(), *params.datasets.values()]
    tables = [source for source in sources if source.private]
    private_settings: list[BaseModel] = list(tables)
    if params.knowledge and params.knowledge.private:
        private_settings.append(params.knowledge)
    private_settings += [
        system
        for system in (params.external or {}).values()
        if system.dataset in params.datasets and params.datasets[system.dataset].private
    ]
    paths = [path for settings in private_settings for path in iter_paths(settings)]
    paths += [table.path.parent for table in tables if not (table.images or table.path.is_dir())]
    paths += _list_private_models(params)
    try:
        exclude_from_git([path for path in paths if not Path.cwd().is_relative_to(path.resolve())])
    finally:
        _restrict_dvc_push(bool(paths), params.private_remote)


def iter_paths(settings: object) -> Iterator[Path]:
    """Yield every `Path` in `settings`, so that a new setting is protected without being listed here."""
    if isinstance(settings, Path):
        yield settings
    elif isinstance(settings, BaseModel | dict):
        yield from iter_paths(list(dict(settings).values()))
    elif isinstance(settings, list | tuple):
        for value in settings:
            yield from iter_paths(value)


def _list_private_models(params: Params) -> list[Path]:
    directories = []
    for kind, directory in params.start_from:
        with add_error_context(f"start_from.{kind}"):
            if not (directory and (directory / CONFIG_FILE).is_file() and read_origin(directory).private):
                continue
        directories.append(directory)
        if not (directory / ORIGIN_FILE).is_file():
            print(
                f"{directory} may have been trained on private data, and is treated so. If it was not, write "
                f'{{"private": false}} to {directory / ORIGIN_FILE}.'
            )
    return directories


def _restrict_dvc_push(has_private_data: bool, private_remote: str | None) -> None:
    """Restrict pushing permanently: after the data is removed, dvc.lock may still reference its artifacts.

    Raises:
        InputError: While git's index or HEAD allows another remote. `dvc push --all-commits` pairs each
            commit's dvc.yaml with its dvc.lock, so no private artifact may enter dvc.lock before then.
    """
    text = DVC_FILE.read_text(encoding="utf-8")
    options = OPTIONS_PATTERN.search(text)
    if not has_private_data and (not options or options[0] == PUSH_ENABLED):
        return
    expected_options = f'&data {{remote: "{private_remote}"}}' if private_remote else PUSH_DISABLED
    if not options:
        raise InputError(
            f"{DVC_FILE}: private data is in use. Restore the line `- data: {expected_options}`."
        )
    if options[0] != expected_options:
        DVC_FILE.write_text(text.replace(options[0], expected_options), encoding="utf-8")
        destination = f"only to the remote {private_remote}" if private_remote else "nowhere"
        print(f"The project holds private data, so {DVC_FILE} now pushes data and models {destination}.")
    for revision in ("", "HEAD") if has_private_data else ():  # the empty revision denotes git's index
        process = subprocess.run(["git", "show", f"{revision}:./{DVC_FILE}"], capture_output=True)
        is_safe = any(line.encode() in process.stdout for line in (PUSH_DISABLED, expected_options))
        if not (process.returncode or is_safe):
            raise InputError(
                f"{DVC_FILE}: git's copy still allows `dvc push` to upload private data. Commit the change, "
                f'then run `dvc repro` again: git commit {DVC_FILE} -m "Do not push private data"'
            )
