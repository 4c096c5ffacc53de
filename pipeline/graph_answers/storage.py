"""Save a trained `GraphAnswerer` on its own, between the stage that trains it and the one that gates it."""

from pathlib import Path

import torch
from safetensors.torch import load_model, save_model

from ..models.manifest import CONFIG_FILE
from ..models.serialization import WEIGHTS_FILE
from ..modules.backbones import BackboneLoader
from ..modules.text_encoder import TextEncoder
from .answerer import GraphAnswerer
from .config import GraphAnswerState
from .embedder import ENCODER_ROLE


def save_answerer(answerer: GraphAnswerer, backbones: BackboneLoader, directory: Path) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    backbones.save_pretrained(directory)
    save_model(answerer, str(directory / WEIGHTS_FILE))
    (directory / CONFIG_FILE).write_text(answerer.state.model_dump_json(), encoding="utf-8")


def load_answerer(directory: Path, model_backbones: BackboneLoader, device: torch.device) -> GraphAnswerer:
    """Load the answerer, and add its encoder to `model_backbones`, so that it is saved with that model."""
    state = GraphAnswerState.model_validate_json((directory / CONFIG_FILE).read_bytes())
    backbones = BackboneLoader(directory, offline=True)
    answerer = GraphAnswerer(state, TextEncoder(state.settings.text_encoder, backbones, ENCODER_ROLE))
    model_backbones.components += backbones.components
    load_model(answerer, directory / WEIGHTS_FILE)
    answerer.to(device).eval().set_triples()
    return answerer
