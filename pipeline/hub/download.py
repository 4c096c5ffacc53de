"""Resolve a model argument to a directory: a local one, or a snapshot of a Hub repository."""

import re
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..models.manifest import CONFIG_FILE, STAGE_ONE, read_manifest
from ..modules.snapshots import METADATA_PATTERNS, get_snapshot
from ..paths import CARD_FILE
from ..registry import get_config_class, list_model_names
from .validation import validate_configs, validate_weight_format

HUB_NAME_PATTERN = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
COMMIT_PATTERN = re.compile(r"[0-9a-f]{40}")
FILE_PATTERNS = [*METADATA_PATTERNS, "*.safetensors", "*.parquet", "*.yaml", CARD_FILE]
USUAL_DIRECTORY_NAMES = (
    "artifacts", "checkpoints", "data", "downloads", "experiments", "models", "outputs", "results", "runs",
    "saved_models", "weights",
)  # fmt: skip
MIN_NAME_SIMILARITY = 0.75  # one wrong letter in four


def resolve_model(model: str | Path, revision: str | None = None) -> Path:
    """Return the directory of `model`.

    With `revision`, `model` is a Hub name. Without it, a string of the form OWNER/NAME is one unless it
    exists as a path, or may be a mistyped one. A `Path` is never a name.

    Raises:
        InputError: If the repository is unavailable, is not a kgvqa model, or fails validation.
    """
    is_hub_name = isinstance(model, str) and HUB_NAME_PATTERN.fullmatch(model)
    if revision is None and (not is_hub_name or Path(model).exists()):
        return Path(model)
    if not is_hub_name:
        raise InputError(f"{model}: a revision requires a Hub name, as the string OWNER/NAME, not a path.")
    if revision is None and _may_be_path(str(model)):
        raise InputError(
            f"{model}: no such directory. If it is a Hub name, specify a revision: --revision main, or "
            'revision="main" in Python.'
        )
    if revision == "":
        raise InputError(f"{model}: the revision is empty. Specify a branch, a tag or a commit.")
    try:
        return _fetch_model(str(model), revision)
    except InputError as error:
        raise InputError(f"{format_hub_name(str(model), revision)}: {error}") from error
    except Exception as error:  # the Hub client raises Hub, HTTP and OS exception types
        raise InputError(_describe_failure(str(model), revision, error)) from error


def format_hub_name(name: str, revision: str | None) -> str:
    return f"{name}@{revision}" if revision else name


def _may_be_path(name: str) -> bool:
    """Return whether OWNER resembles a usual directory name, or an entry of the working directory."""
    local_names = [*USUAL_DIRECTORY_NAMES, *(path.name.lower() for path in Path().iterdir())]
    return bool(get_close_matches(name.partition("/")[0].lower(), local_names, cutoff=MIN_NAME_SIMILARITY))


def _fetch_model(name: str, revision: str | None) -> Path:
    from huggingface_hub import hf_hub_download, snapshot_download

    # config.json comes first, so that the weights of an unrelated repository are not downloaded.
    directory = Path(hf_hub_download(name, CONFIG_FILE, revision=revision)).parent
    kind, settings = read_manifest(directory, *list_model_names(), STAGE_ONE)
    snapshot_download(name, revision=directory.name, allow_patterns=FILE_PATTERNS)
    validate_configs(directory / "backbones")
    if kind != STAGE_ONE and get_config_class(kind).HAS_BASE_MODEL:
        base_directory = _fetch_base_model(directory, settings)
        validate_configs(base_directory)
        validate_weight_format(base_directory)
    return directory


def _fetch_base_model(directory: Path, settings: dict[str, Any]) -> Path:
    """Return the directory that `locate_checkpoint` will select, which must not be a local checkpoint."""
    from ..models.vlm.checkpoint import BASE_MODEL_DIRECTORY  # imports transformers

    if (directory / BASE_MODEL_DIRECTORY).is_dir():
        return directory / BASE_MODEL_DIRECTORY
    name, revision = str(settings.get("checkpoint")), str(settings.get("revision"))
    if not COMMIT_PATTERN.fullmatch(revision):
        raise InputError(
            f"its base model is not a commit on the Hub, and the repository has no {BASE_MODEL_DIRECTORY}/. "
            "Its author must upload the base model to that directory."
        )
    try:
        return get_snapshot(name, revision, local_files_only=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"its base model is unavailable. {_describe_failure(name, revision, error)}"
        ) from error


def _describe_failure(name: str, revision: str | None, error: Exception) -> str:
    from huggingface_hub import errors

    match error:
        case errors.LocalEntryNotFoundError():
            cause = "not in the Hugging Face cache, and the Hub is unreachable or HF_HUB_OFFLINE is set."
        case errors.RepositoryNotFoundError():
            cause = "the Hub has no such model, or it is private or gated. For access, run `hf auth login`."
        case errors.RevisionNotFoundError():
            cause = "the repository has no such branch, tag or commit."
        case errors.RemoteEntryNotFoundError():
            cause = f"not a kgvqa model, as the repository has no {CONFIG_FILE}."
        case _:
            cause = f"the download failed ({type(error).__name__}: {error})."
    return f"{format_hub_name(name, revision)}: {cause}"
