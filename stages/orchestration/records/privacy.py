"""Exclude private tables and their derived artifacts from git and `dvc push`."""

import subprocess
from pathlib import Path

from pipeline.data.datasets.captions import CaptionSource
from pipeline.errors import InputError
from pipeline.paths import DVC_FILE
from pipeline.privacy import exclude_from_git

from .schema import DatasetEntry, Params
from .validation import add_error_context

PUSH_ENABLED, PUSH_DISABLED = "&data {push: true}", "&data {push: false}"


def exclude_private_data(params: Params) -> None:
    """Exclude private sources using only `params`, so that unreadable sources are excluded too."""
    sources: list[CaptionSource | DatasetEntry] = [*params.captions.values(), *params.datasets.values()]
    if tables := [source for source in sources if source.private]:
        _disable_dvc_push()
        directories = (
            table.images or (table.path if table.path.is_dir() else table.path.parent) for table in tables
        )
        paths = (*(table.path for table in tables), *directories)
        exclude_from_git([path for path in paths if not Path.cwd().is_relative_to(path.resolve())])
    private_datasets = {name: dataset for name, dataset in params.datasets.items() if dataset.private}
    systems = [system for system in (params.external or {}).values() if system.dataset in private_datasets]
    files = [dataset.verdicts for dataset in private_datasets.values() if dataset.verdicts]
    if files := files + [file for system in systems for file in system.files]:
        exclude_from_git(files)
    if params.knowledge and params.knowledge.private:
        with add_error_context("knowledge, which is private without `public: true`"):
            _disable_dvc_push()
            if not Path.cwd().is_relative_to(params.knowledge.path.resolve()):
                exclude_from_git([params.knowledge.path])


def _disable_dvc_push() -> None:
    """Disable pushing permanently: after the table is removed, dvc.lock may still reference its artifacts.

    Raises:
        InputError: While git's index or HEAD has pushing enabled. `dvc push --all-commits` pairs each
            commit's dvc.yaml with its dvc.lock, so no private artifact may enter dvc.lock before then.
    """
    # DVC does not interpolate ${…} in `push`, so the value must be a literal in dvc.yaml.
    text = DVC_FILE.read_text(encoding="utf-8")
    if PUSH_ENABLED in text:
        DVC_FILE.write_text(text.replace(PUSH_ENABLED, PUSH_DISABLED), encoding="utf-8")
        print(f"A private table is in use, so {DVC_FILE} now excludes data and models from `dvc push`.")
    elif PUSH_DISABLED not in text:
        raise InputError(
            f"{DVC_FILE}: a private table is in use. Restore the line `- data: {PUSH_DISABLED}`."
        )
    for revision in ("", "HEAD"):  # the empty revision denotes git's index
        process = subprocess.run(["git", "show", f"{revision}:./{DVC_FILE}"], capture_output=True)
        if not process.returncode and PUSH_DISABLED.encode() not in process.stdout:
            raise InputError(
                f"{DVC_FILE}: git's copy still allows `dvc push` to upload private data. Commit the change, "
                f'then run `dvc repro` again: git commit {DVC_FILE} -m "Do not push private data"'
            )
