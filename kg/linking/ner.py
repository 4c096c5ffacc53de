"""Load a ScispaCy pipeline with only the components that entity recognition needs."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import spacy
from spacy.language import Language

from ..errors import InputError

UNUSED_COMPONENTS = ("tagger", "parser", "attribute_ruler", "lemmatizer")
SHARED_ENCODERS = ("transformer", "tok2vec")


def load_ner_model(model: str) -> Language:
    """Load the pipeline `model`, which is a directory or the name of an installed package."""
    config_file = _find_config_file(model)
    settings = dict(_flatten_config(spacy.util.load_config(config_file)["components"], "components"))
    # ScispaCy 0.5.4 stores some booleans as strings, which spaCy 3.8 rejects.
    overrides = {key: value == "True" for key, value in settings.items() if value in ("True", "False")}
    # In ScispaCy's models the NER has its own CNN. A shared encoder (SciBERT) runs only if it has a listener.
    has_listener = any(
        key.endswith("@architectures") and "Listener" in value
        for key, value in settings.items()
        if key.split(".")[1] not in UNUSED_COMPONENTS
    )
    excluded_components = UNUSED_COMPONENTS + (() if has_listener else SHARED_ENCODERS)
    try:
        return spacy.load(config_file.parent, exclude=excluded_components, config=overrides)
    except (OSError, ValueError) as error:
        raise InputError(f"The ner_model {model!r} did not load: {error}") from error


def _find_config_file(model: str) -> Path:
    if Path(model, "config.cfg").is_file():
        return Path(model, "config.cfg")
    if spacy.util.is_package(model):
        for config_file in spacy.util.get_package_path(model).glob("*/config.cfg"):
            return config_file
    raise InputError(
        f"The ner_model {model!r} is not installed. Install it with pip from its URL at "
        "https://allenai.github.io/scispacy/, or set ner_model to null to match the terminology's names."
    )


def _flatten_config(section: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in section.items():
        if isinstance(value, Mapping):
            yield from _flatten_config(value, f"{prefix}.{key}")
        else:
            yield f"{prefix}.{key}", value
