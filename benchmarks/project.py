"""Read the settings and artifacts of the project in the working directory."""

import subprocess
from pathlib import Path
from typing import Any

import polars as pl

from pipeline.paths import ARTIFACTS, PARAMS_FILE
from pipeline.project.settings import get_profile_file
from stages.orchestration.records.schema import Params, Profile
from stages.orchestration.records.validation import read_validated_yaml


def read_params() -> Params:
    return read_validated_yaml(Params, PARAMS_FILE)


def read_profile(name: str | None) -> Any:
    """Return the validated profile `name`, or by default the project's."""
    return read_validated_yaml(Profile, get_profile_file(name or read_params().profile))


def ensure_artifact(path: Path, stage: str) -> Path:
    """Return `path`, after running the DVC stage `stage` if it does not exist."""
    if not path.exists():
        subprocess.run(["dvc", "repro", stage], check=True)
    return path


def read_split_rows(dataset: str, split: str) -> pl.DataFrame:
    return pl.read_parquet(ensure_artifact(ARTIFACTS.get_split_rows(dataset), "split")).filter(part=split)
