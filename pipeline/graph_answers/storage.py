"""Save and load the graph of a model, and a trained `GraphAnswerer` that has no gate yet."""

import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl
import torch
from ruamel.yaml import YAML
from safetensors.torch import load_model, save_model

from ..errors import InputError
from ..knowledge import Triple, TripleStore, open_store, read_relations
from ..models.manifest import CONFIG_FILE
from ..models.serialization import WEIGHTS_FILE
from ..modules.backbones import BackboneLoader
from ..modules.text_encoder import TextEncoder
from ..paths import ALIASES_FILE, RELATIONS_FILE, TRIPLES_FILE
from .answerer import Graph, GraphAnswerer
from .concepts import describe_concepts
from .config import GraphAnswerState
from .embedder import ENCODER_ROLE


def read_graph(directory: Path, store: TripleStore | None = None) -> Graph:
    """Open the output of the `triples` stage, or its copy in a model. `store` replaces its triples."""
    file, aliases_file, relations_file = (
        directory / name for name in (TRIPLES_FILE, ALIASES_FILE, RELATIONS_FILE)
    )
    relations = read_relations(relations_file) if relations_file.exists() else {}
    try:
        aliases = pl.read_parquet(aliases_file) if aliases_file.exists() else None
    except (OSError, pl.exceptions.PolarsError) as error:
        raise InputError(f"{aliases_file}: {error}. Copy the whole model directory again.") from error
    if store is not None:
        return Graph(store, aliases, relations)
    if not file.is_file():
        raise InputError(f"{file} is missing. Copy the whole model directory again.")
    return Graph(open_store(file), aliases, relations, file)


def write_graph(graph: Graph, directory: Path) -> None:
    if graph.file:
        with suppress(shutil.SameFileError):
            shutil.copyfile(graph.file, directory / TRIPLES_FILE)
    else:
        graph.store.to_table().write_parquet(directory / TRIPLES_FILE)
    if graph.aliases is not None:
        graph.aliases.write_parquet(directory / ALIASES_FILE)
    if graph.relations:
        entries = {
            name: entry.model_dump(mode="json", exclude_unset=True) for name, entry in graph.relations.items()
        }
        YAML(typ="safe").dump(entries, directory / RELATIONS_FILE)


def migrate_format_2(settings: Mapping[str, Any]) -> tuple[dict[str, Any], TripleStore]:
    """Return the current form of a format-2 `GraphAnswerState`, and the triples that it lists.

    Its router and gate weights belong to features that no longer exist, so the default gate applies.
    """
    store = TripleStore.from_triples(Triple(*values) for values in settings["triples"])
    state = {key: value for key, value in settings.items() if key in GraphAnswerState.model_fields}
    return state | describe_concepts(store, state["concepts"], {}, settings["known_tails"]), store


def save_answerer(answerer: GraphAnswerer, backbones: BackboneLoader, directory: Path) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    backbones.save_pretrained(directory)
    save_model(answerer, str(directory / WEIGHTS_FILE))
    (directory / CONFIG_FILE).write_text(answerer.state.model_dump_json(), encoding="utf-8")


def load_answerer(
    directory: Path, graph: Graph, model_backbones: BackboneLoader, device: torch.device
) -> GraphAnswerer:
    """Load the answerer, and add its encoder to `model_backbones`, so that it is saved with that model."""
    state = GraphAnswerState.model_validate_json((directory / CONFIG_FILE).read_bytes())
    backbones = BackboneLoader(directory, offline=True)
    answerer = GraphAnswerer(state, TextEncoder(state.settings.text_encoder, backbones, ENCODER_ROLE))
    model_backbones.components += backbones.components
    load_model(answerer, directory / WEIGHTS_FILE)
    answerer.to(device).eval().set_graph(graph)
    return answerer
