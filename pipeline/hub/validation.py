"""Reject downloaded files that would make transformers or timm run code, unpickle, or open other files."""

import json
import re
from functools import partial
from pathlib import Path
from typing import Any

from ..errors import InputError

SAFETENSORS_FILES = ("model.safetensors", "model.safetensors.index.json")
VOCABULARY_FILE = "tokenizer.json"  # parsed as data; its `vocab` and `merges` are not paths
# `trust_remote_code=False` disables only the first of these keys.
FORBIDDEN_KEY_PATTERN = re.compile(
    r"""
    auto_map                                                      # Python modules
    | \w*_implementation(_internal)? | quantization_config        # kernels from the Hub
    | backbone                                                    # another repository
    | (?!_?name_or_path$)\w*_(files?|path|dir)                    # paths
    | vocab | merges | init_inputs | transformers_weights
    """,
    re.VERBOSE,
)
# transformers calls `from_pretrained` on any class that it exports, and timm accepts "hf-hub:NAME".
VALUE_PATTERNS = {
    "tokenizer_class": re.compile(r"\w+Tokenizer(Fast)?|\w+Backend"),
    "architecture": re.compile(r"[\w.]+"),
}
SHARD_PATTERN = re.compile(r"[\w.-]+\.safetensors")


def validate_configs(directory: Path) -> None:
    """Raise InputError if a JSON file under `directory` has a setting that refers to code or to a path."""
    for file in sorted(directory.rglob("*.json")):
        if file.name == VOCABULARY_FILE:
            continue
        try:
            json.loads(file.read_bytes(), object_hook=partial(_validate_object, file))
        except (json.JSONDecodeError, UnicodeDecodeError) as error:
            raise InputError(f"{file} is not valid JSON: {error}.") from error


def validate_weight_format(directory: Path) -> None:
    """Raise InputError if transformers would read the checkpoint in `directory` from a pickle."""
    if not any((directory / name).is_file() for name in SAFETENSORS_FILES):
        raise InputError(f"{directory} has no safetensors weights, and a downloaded pickle is never loaded.")


def _validate_object(file: Path, settings: dict[str, Any]) -> dict[str, Any]:
    for key, value in settings.items():
        if not _is_safe_setting(key, value):
            raise InputError(
                f"{file} sets {key!r}, which can run code or read files outside the model. If you trust its "
                "author, run `hf download --local-dir DIRECTORY`, and load that directory."
            )
    return settings


def _is_safe_setting(key: str, value: Any) -> bool:
    if not value or isinstance(value, int):  # a vocabulary maps arbitrary keys to integers
        return True
    if key == "weight_map":
        return isinstance(value, dict) and all(SHARD_PATTERN.fullmatch(str(v)) for v in value.values())
    if key in VALUE_PATTERNS:
        return bool(VALUE_PATTERNS[key].fullmatch(str(value)))
    return not FORBIDDEN_KEY_PATTERN.fullmatch(key)
