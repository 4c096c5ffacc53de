"""Read and write a project's YAML settings, preserving comments."""

import shutil
from collections.abc import Mapping
from io import StringIO
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from ..errors import InputError
from ..paths import PROFILES_DIRECTORY
from ..registry import POSTPROCESSING_KEYS, get_config_class, list_model_names
from .comments import restore_comments

# The keys that dvc.yaml interpolates, with their types and an example. DVC's own errors do not name them.
INTERPOLATED_KEYS = {
    "profile": (str, "a name, such as cpu"),
    "models": (list, "a list, such as [kg_cmi]"),
    "seeds": (list, "a list, such as [0]"),
    "captions": (dict, "a mapping, such as {roco: {format: roco, path: DIRECTORY}}, or {} for none"),
    "datasets": (dict, "a mapping, such as {slake: {format: slake, path: DIRECTORY}}"),
}


def read_settings(path: Path) -> Any:
    if not path.is_file():
        raise InputError(f"{path} does not exist. Run this command in the project's root directory.")
    try:
        settings = YAML().load(path)
    except YAMLError as error:
        raise InputError(f"{path}: not valid YAML. {error}") from error
    if not isinstance(settings, dict):
        raise InputError(f"{path}: must be a mapping, with lines of the form `key: value`.")
    return settings


def read_params(path: Path, allow_missing: bool = False) -> Any:
    """Read params.yaml, and call `validate_params` on it."""
    params = read_settings(path)
    validate_params(params, str(path), allow_missing)
    return params


def validate_params(params: Mapping[str, Any], label: str, allow_missing: bool = False) -> None:
    """Validate the keys of `params` that DVC and the CLI read. The `check` stage validates all others.

    Args:
        label: The prefix of the error message.
        allow_missing: Whether a key may be absent or empty.

    Raises:
        InputError: If a value has the wrong type. The message names its key.
    """
    for key, (expected_type, description) in INTERPOLATED_KEYS.items():
        value = params.get(key)
        is_missing = value is None or value == []
        if not (allow_missing if is_missing else isinstance(value, expected_type)):
            actual_text = "no value" if is_missing else repr(value)
            raise InputError(f"{label}: {key}: must be {description}; got {actual_text}.")
    entries = {key: params[key] for key in ("terminology", "start_from") if params.get(key) is not None}
    for key in ("captions", "datasets"):
        entries |= {
            f"{key}.{name}": section_settings for name, section_settings in (params.get(key) or {}).items()
        }
    for key, section_settings in entries.items():
        if not isinstance(section_settings, dict):
            raise InputError(f"{label}: {key}: must be a mapping of settings; got {section_settings!r}.")


def format_settings(settings: Any) -> str:
    yaml, buffer = YAML(), StringIO()
    yaml.width = 4096
    yaml.dump(settings, buffer)
    return buffer.getvalue()


def write_settings(path: Path, settings: Any) -> None:
    path.write_text(format_settings(settings), encoding="utf-8")


def update_settings(path: Path, settings: Any) -> None:
    """Write `settings` to `path` atomically, preserving the file's comments."""
    path = path.resolve()
    text = restore_comments(path.read_text(encoding="utf-8-sig"), format_settings(settings))
    temporary_file = path.with_name(f".{path.name}.tmp")
    try:
        temporary_file.write_text(text, encoding="utf-8")
        shutil.copymode(path, temporary_file)
        temporary_file.replace(path)
    finally:
        temporary_file.unlink(missing_ok=True)


def get_profile_file(profile_name: str) -> Path:
    """Return the profile's path relative to the project root."""
    return PROFILES_DIRECTORY / f"{profile_name}.yaml"


def uses_stage_one(model: str, profile: Mapping[str, Any]) -> bool:
    """Return whether `model` loads stage one under `profile`, the unvalidated content of a profile file.

    Raises:
        InputError: If `model` is not a registered model.
    """
    if model not in list_model_names():
        raise InputError(f'models: unknown model "{model}". Choose from {", ".join(list_model_names())}.')
    section = (profile.get(model) or {}).get("model") or {}
    fields = {key: value for key, value in section.items() if key not in POSTPROCESSING_KEYS}
    return get_config_class(model).model_construct(**fields).uses_stage_one
