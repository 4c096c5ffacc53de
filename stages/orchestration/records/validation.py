"""Convert validation errors to messages that name the file, the key and the fix."""

from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ValidationError

from pipeline.errors import InputError
from pipeline.paths import PARAMS_FILE

from ..runner.declaration import read_yaml


def read_validated_yaml[Schema: BaseModel](schema: type[Schema], path: Path) -> Schema:
    try:
        return schema.model_validate(read_yaml(path))
    except ValidationError as exception:
        # Unknown keys come first, since a misspelled key also causes a missing one.
        errors = sorted(exception.errors(), key=lambda error: error["type"] != "extra_forbidden")
        lines = (f"{path}: {'.'.join(map(str, e['loc']))}: {_format_error(schema, e)}" for e in errors)
        raise InputError("\n".join(lines)) from exception


@contextmanager
def add_error_context(key: str, file: Path = PARAMS_FILE) -> Iterator[None]:
    """Prefix `file` and `key` to the message of any InputError or OSError."""
    try:
        yield
    except (InputError, OSError) as error:
        raise InputError(f"{file}: {key}: {error}") from error


def _format_error(schema: type[BaseModel], error: Any) -> str:
    match error["type"]:
        case "extra_forbidden":
            valid_keys = _list_valid_keys(schema, error["loc"][:-1])
            if matches := get_close_matches(str(error["loc"][-1]), valid_keys, n=1):
                return f"unknown key. Did you mean {matches[0]}?"
            return f"unknown key. Choose from {', '.join(valid_keys)}."
        case "missing":
            return "missing. Add it."
        case "value_error":
            return f"{str(error['ctx']['error']).rstrip('.')}."
        case "string_pattern_mismatch":
            return "a name may contain only letters, digits, _ and -. Rename it."
        case "model_type" | "dict_type":
            return f"got {error['input']!r}, expected `key: value` entries. Write {{}} for none."
        case "list_type":
            return f"got {error['input']!r}, expected a list. Write [{error['input']}]."
        case _:
            return f"got {error['input']!r}. {error['msg']}."


def _list_valid_keys(schema: type[BaseModel], location: tuple[str | int, ...]) -> list[str]:
    """Return the field names at `location`, skipping the keys of dicts, such as a dataset's name."""
    keys = iter(location)
    for key in keys:
        annotation: Any = schema.model_fields[str(key)].annotation
        for member in (annotation, *get_args(annotation)):  # the dict may be optional
            if get_origin(member) is dict:
                annotation = member
                next(keys)
        types = (annotation, *get_args(annotation))
        schema = next(type_ for type_ in types if isinstance(type_, type) and issubclass(type_, BaseModel))
    return list(schema.model_fields)
