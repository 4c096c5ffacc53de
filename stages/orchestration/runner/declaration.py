"""Read a stage's dependencies and outputs from dvc.yaml."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from pipeline.errors import InputError
from pipeline.paths import DVC_FILE


@dataclass(frozen=True)
class StageDeclaration:
    dependencies: list[Path]
    outputs: list[Path]


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        content = YAML(typ="safe").load(path)
    except (OSError, YAMLError) as error:
        raise InputError(f"{path}: {error}") from error
    if not isinstance(content, dict):
        raise InputError(f"{path}: expected `key: value` lines at the top level.")
    return content


def get_stage_id(name: str, *arguments: object) -> str:
    """Return an id such as `finetune/mmcap-slake-0`, which also names the stage's record."""
    return f"{name}/{'-'.join(map(str, arguments))}" if arguments else name


def read_declaration(name: str, arguments: Sequence[str]) -> StageDeclaration:
    """Return the paths of stage `name`, with `arguments` substituted for its matrix or foreach variables."""
    stage_definition = read_yaml(DVC_FILE)["stages"][name]
    variables = (
        ["key"]
        if "foreach" in stage_definition
        else [f"item.{axis}" for axis in stage_definition.get("matrix", [])]
    )
    values, stage_definition = (
        dict(zip(variables, arguments, strict=True)),
        stage_definition.get("do", stage_definition),
    )

    def list_paths(*fields: str) -> list[Path]:
        path_entries = (path_entry for field in fields for path_entry in stage_definition.get(field, []))
        templates = (
            path_entry if isinstance(path_entry, str) else next(iter(path_entry))
            for path_entry in path_entries
        )
        return [Path(re.sub(r"\$\{(.+?)\}", lambda match: values[match[1]], text)) for text in templates]

    return StageDeclaration(list_paths("deps"), list_paths("outs", "metrics", "plots"))
