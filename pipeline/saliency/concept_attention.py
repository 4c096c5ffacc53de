"""The stage-one adapter's attention from each caption concept to the image (MMCAP, figure 6)."""

import re
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ..data.batching.collators import collate_images
from ..data.images.transforms import resize_to_pixels
from ..errors import InputError
from ..json_io import read_json
from ..models.concept_alignment.model import ConceptAlignment
from ..models.manifest import CONCEPTS_FILE
from ..modules.attention import MultiHeadAttention
from .grad_cam import create_heatmap


@torch.no_grad()
def compute_concept_maps(directory: Path, image: Image.Image, caption: str) -> dict[str, np.ndarray]:
    """Return the cross-attention of each concept that `caption` mentions, averaged over layers and heads."""
    config, concepts = ConceptAlignment.read_config(directory), read_json(directory / CONCEPTS_FILE)
    if not config.knowledge:
        raise InputError(f"{directory} was pretrained with `knowledge: false`, so it has no concept maps.")
    nodes = find_mentioned_nodes(caption, [concept["mentions"] for concept in concepts])[
        : config.caption_concepts
    ]
    if not nodes:
        examples = ", ".join(concept["name"] for concept in concepts[:5])
        raise InputError(
            f"The caption names none of the concepts in {directory / CONCEPTS_FILE}, such as {examples}."
        )
    model, layer_weights = ConceptAlignment.from_pretrained(directory), []

    def record_weights(attention: MultiHeadAttention, inputs: tuple[Tensor, Tensor], _: Tensor) -> None:
        layer_weights.append(attention.compute_attention_weights(*inputs)[0, :, -len(nodes) :, 1:])

    for layer in model.adapter.layers:
        layer.get_submodule("cross_attention").register_forward_hook(record_weights)
    features = model.vision.compute_cached_features(resize_to_pixels(image, config.vision.size)[None])[:, 0]
    model.compute_prefixes(model.create_collator()(collate_images(features), [caption], [nodes]))
    weights = torch.cat(layer_weights).mean(0)
    return {concepts[node]["name"]: create_heatmap(row) for node, row in zip(nodes, weights, strict=True)}


def find_mentioned_nodes(caption: str, mentions: list[list[str]]) -> list[int]:
    """Return the nodes whose `mentions` occur in `caption`, preferring the longest match."""
    mention_to_node = {mention: node for node, texts in enumerate(mentions) for mention in texts}
    candidates = sorted((text for text in mention_to_node if text in caption.lower()), key=len, reverse=True)
    matches = re.findall(rf"(?<!\w)(?:{'|'.join(map(re.escape, candidates))})(?!\w)", caption.lower())
    return list(dict.fromkeys(mention_to_node[match] for match in matches if match))
