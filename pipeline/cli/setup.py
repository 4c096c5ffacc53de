"""Commands that create a project and configure its data."""

import os
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..errors import InputError
from ..paths import PARAMS_FILE
from .console import print_escaped


def init_project(directory: Annotated[Path, Argument(help="A new or empty directory.")]) -> None:
    """Create a project that is configured to run the demo."""
    from ..project.create import create_project

    create_project(directory)
    print_escaped(f"Created a project in {directory}. Next: run `dvc repro` in that directory.")


def download_data(
    names: Annotated[list[str], Argument(help="vqa_rad, slake, rocov2, ontologies; umls, medicat, ovqa.")],
    output_directory: Annotated[Path, Option("--to", help="The parent directory of the downloads.")],
) -> None:
    """Download open datasets from their publishers, or print how to obtain a restricted one."""
    from ..data.download.fetch import download_datasets

    download_datasets(names, output_directory)


def configure_data(
    data_directory: Annotated[Path, Option("--data", help="The directory to search for datasets.")],
    profile: Annotated[
        str | None, Option(help="A file in profiles/.", show_default="the current one; cpu instead of demo")
    ] = None,
    use_paper_preset: Annotated[
        bool, Option("--papers", help="Use the papers' profile, models, splits and seeds.")
    ] = False,
) -> None:
    """Search a directory for known datasets, and write their paths to params.yaml."""
    from ..project.configure import configure_project

    profile = profile or ("paper" if use_paper_preset else None)
    print_escaped(configure_project(PARAMS_FILE, data_directory, profile, use_paper_preset))


def run_preflight() -> None:
    """List every missing requirement for reproducing the papers."""
    exec_project_module("stages.orchestration.preflight", [])


def exec_project_module(module: str, arguments: list[str]) -> None:
    """Replace this process with a module of `stages`, which may import both `kg` and `pipeline`."""
    if not (PARAMS_FILE.is_file() and Path("stages").is_dir()):
        raise InputError(
            f"{PARAMS_FILE} or stages/ does not exist. Run this command in the project's root directory."
        )
    os.execv(sys.executable, [sys.executable, "-m", module, *arguments])
