"""Resolve VQA model classes by package name.

A model is a package in `pipeline/models/` whose `config.py` defines `Config` and whose `model.py` defines
`Model`. Only the requested model is imported, so no stage depends on the code of another model.
"""

from importlib import import_module
from pathlib import Path
from typing import Any

from .models.config import VQAConfig

MODELS_DIRECTORY = Path(__file__).with_name("models")
STAGE_ONE_PACKAGE = "concept_alignment"
POSTPROCESSING_KEYS = {"opinions", "graph_answers"}  # in `<model>.model`, but not in its config class


def list_model_names() -> list[str]:
    names = (path.parent.name for path in MODELS_DIRECTORY.glob("*/model.py"))
    return sorted(name for name in names if name != STAGE_ONE_PACKAGE)


def get_config_class(name: str) -> type[VQAConfig]:
    """Return the schema of the profile's `<name>.model` section, without importing torch."""
    return import_module(f".models.{name}.config", __package__).Config


def get_model_class(name: str) -> Any:
    """Return the model's `VQAModel` subclass."""
    return import_module(f".models.{name}.model", __package__).Model
