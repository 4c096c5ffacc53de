"""Read a saved model's `config.json`, and migrate older formats. This module does not import torch."""

import hashlib
import os
import re
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from ..errors import InputError
from ..json_io import read_json
from ..modules.backbone_config import LOCAL_PREFIX
from ..paths import NOTE_FILE

CONFIG_FILE = "config.json"
CONCEPTS_FILE = "concepts.json"  # only in the output of `pretrain`
FORMAT_VERSION = 3
STAGE_ONE = "stage_one"

# Format 1 did not serialize the reranker's constants. Models in that format used these values.
FORMAT_1_RERANKER_CONSTANTS = {
    "ridge": 0.02,
    "same_image_weight": 0.1,
    "same_image_sharpness": 100,
    "topic_sharpness": 5,
    "prefix_sharpness": 8,
    "typical_fraction": 0.02,
    "min_fraction": 1e-4,
    "min_probability": 0.003,
    "model_candidate_count": 4,
    "ridge_candidate_count": 64,
    "grid_size": 4,
    "max_span_words": 3,
}
# Substitutions that convert a current tensor name to its name in format 1, applied in order.
FORMAT_1_TENSOR_NAMES = {
    r"^calibration\.coefficients$": "calibration.line",
    r"^reranker\.span_extractor\.": "opinions.quoter.",
    r"^reranker\.kernel_ridge\.": "opinions.recall.",
    r"(?<=recall\.)prefixes\.": "openings.",
    r"(?<=recall\.)(\w+)\.vectors$": r"\1.kept",
    r"(?<=recall\.)(image|answer)_indices$": r"\1_of",
    r"(?<=recall\.)dual_coefficients$": "weights",
    r"(?<=recall\.)opposite_answers$": "pair",
    r"(?<=recall\.)opposite_coefficients$": "pair_weights",
    r"(?<=recall\.)type_prior\.": "types.",
    r"(?<=recall\.types\.)type_fractions$": "shares",
    r"^knowledge\.edge_offsets$": "knowledge.first_edge",
    r"^knowledge\.edge_relations$": "knowledge.edge_relation",
    r"^knowledge\.edge_neighbors$": "knowledge.edge_neighbour",
    r"^knowledge\.projection\.": "knowledge.direct.",
    r"^graph_reader\.slot_projection$": "graph_reader.to_slots",
}


def read_format_version(directory: Path) -> int:
    return _read_config_file(directory)[0]


def read_manifest(directory: Path, *kinds: str) -> tuple[str, dict[str, Any]]:
    """Return the saved model's kind, which must be in `kinds`, and its settings in the current format."""
    version, kind, settings = _read_config_file(directory)
    if kind not in kinds:
        raise InputError(
            f"{directory / CONFIG_FILE}: the model's kind is {kind}, where {' or '.join(kinds)} is expected. "
            "Name another directory or, for a model that you added, run this in the project that trained it."
        )
    return kind, _migrate_format_1(kind, settings) if version == 1 else settings


def parse_saved_config[Config: BaseModel](schema: type[Config], settings: Any, directory: Path) -> Config:
    try:
        return schema.model_validate(settings)
    except ValidationError as error:
        first_error = error.errors()[0]
        raise InputError(
            f"{directory / CONFIG_FILE}: {'.'.join(map(str, first_error['loc']))}: {first_error['msg']}. "
            "Use the kgvqa that saved this model, or train it again."
        ) from error


def redact_local_paths(settings: Any) -> Any:
    """Replace each `checkpoint` that is a local path by its last component and a hash of the path."""
    if not isinstance(settings, dict):
        return settings
    redacted_settings = {key: redact_local_paths(value) for key, value in settings.items()}
    checkpoint = settings.get("checkpoint", LOCAL_PREFIX)
    is_hub_name = re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", checkpoint) and not Path(checkpoint).is_dir()
    if not (is_hub_name or checkpoint.startswith(LOCAL_PREFIX)):
        digest = hashlib.sha256(os.fsencode(checkpoint)).hexdigest()[:8]
        redacted_settings["checkpoint"] = f"{LOCAL_PREFIX}{Path(checkpoint).name}:{digest}"
    return redacted_settings


def get_saved_tensor_name(name: str, format_version: int) -> str:
    if format_version == 1:
        for pattern, replacement in FORMAT_1_TENSOR_NAMES.items():
            name = re.sub(pattern, replacement, name)
    return name


def _read_config_file(directory: Path) -> tuple[int, str, dict[str, Any]]:
    try:
        settings = read_json(directory / CONFIG_FILE)
        version, kind = int(settings.pop("format_version")), settings.pop("kind")
    except (OSError, ValueError, KeyError, TypeError) as error:
        if (directory / NOTE_FILE).is_file():  # the run has no model, or one for each fold
            note = (directory / NOTE_FILE).read_text(encoding="utf-8").strip()
            raise InputError(f"{directory}: holds no model. {note}") from error
        raise InputError(
            f"{directory}: not a kgvqa model directory, as it has no readable {CONFIG_FILE} with a format "
            "version. Trained models are in artifacts/models/."
        ) from error
    if version > FORMAT_VERSION:
        raise InputError(
            f"{directory / CONFIG_FILE}: format version {version} is newer than this kgvqa reads "
            f"({FORMAT_VERSION}). Upgrade kgvqa."
        )
    return version, kind, settings


def _migrate_format_1(kind: str, settings: dict[str, Any]) -> dict[str, Any]:
    if kind == STAGE_ONE:
        return settings
    settings[STAGE_ONE] = settings.pop("inherited", None)
    opinion_settings, memory_settings = settings.pop("opinions", {}), settings.pop("memory", None)
    reranker = memory_settings and {
        "question_shape": memory_settings["sentences"],
        "image_shape": memory_settings["images"],
        "answers": memory_settings["answers"],
        "negation_words": memory_settings.get("reversing", []),
        "constants": FORMAT_1_RERANKER_CONSTANTS,
    }
    return settings | {"postprocessing": {"opinions": opinion_settings, "reranker": reranker}}
