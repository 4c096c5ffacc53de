"""The temporary project of an experiment. It shares the checkout's DVC cache."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pipeline.errors import InputError
from pipeline.paths import PARAMS_FILE, STATE_DIRECTORY
from pipeline.project.configure import configure_project
from pipeline.project.create import create_project
from pipeline.project.settings import read_params, update_settings
from pipeline.project.workspace import get_dvc_cache_directory

PROJECTS_DIRECTORY = STATE_DIRECTORY / "results"
PROFILE = "cpu"
DATASETS = ["slake", "vqa_rad"]
PAPER_MODELS = ["kg_cmi", "mmcap"]
SMALL_MODELS = ["baseline", *PAPER_MODELS]


@contextmanager
def open_project(name: str, data_directory: Path) -> Iterator[Path]:
    """Yield a new project's directory. Its checkpoints are deleted only on success, so training resumes."""
    root = (PROJECTS_DIRECTORY / name).resolve()
    directory, state_directory = root / "project", root / "state"
    shutil.rmtree(directory, ignore_errors=True)
    create_project(directory)
    state_directory.mkdir(exist_ok=True)
    (directory / STATE_DIRECTORY).symlink_to(state_directory)
    (directory / ".dvc/config.local").write_text(f'[cache]\ndir = "{get_dvc_cache_directory(Path())}"\n')
    configure_project(directory / PARAMS_FILE, data_directory, PROFILE)
    yield directory
    shutil.rmtree(root)


def update_params(directory: Path, datasets: Sequence[str], settings: Mapping[str, Any]) -> None:
    """Keep only the `datasets` with these names, and replace the top-level keys of `settings`."""
    params = read_params(directory / PARAMS_FILE)
    if missing_names := set(datasets) - params["datasets"].keys():
        raise InputError(f"--data has no {min(missing_names)}. Run `kgvqa download {min(missing_names)}`.")
    params.update(settings, datasets={name: params["datasets"][name] for name in datasets})
    update_settings(directory / PARAMS_FILE, params)
