"""Grad-CAM (KG-CMI, figure 7), and gradient × activation for graph nodes.

Both take gradients at the image encoder's output, so they also support models trained on cached features.
"""

import math
from contextlib import nullcontext
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from ..data.batching.batches import ImageBatch, QuestionBatch
from ..models.base import VQAModel

MAX_NODES = 5


@dataclass(frozen=True)
class Attribution:
    heatmap: np.ndarray  # a 2-D array over the patches, from 0 to 1
    nodes: list[tuple[str, float]]  # names, and fractions of the total positive attribution


@torch.enable_grad()
def compute_attribution(model: VQAModel, batch: QuestionBatch) -> Attribution:
    """Attribute the log-probability of the answer in `batch`, which holds one question."""
    name, encoder = list(model.image_encoders.items())[-1]  # a separate encoder takes precedence
    features = encoder(batch.images[name]).detach().requires_grad_()
    node_names, node_module = model.get_graph_nodes()
    inputs = [features]

    def record_nodes(module: object, arguments: object, embeddings: Tensor) -> None:
        inputs.append(embeddings.requires_grad_())

    with node_module.register_forward_hook(record_nodes) if node_names else nullcontext():
        images = batch.images | {name: ImageBatch(features=features)}
        log_probs = model.compute_answer_log_probs(replace(batch, images=images))
    gradients = torch.autograd.grad(log_probs.sum(), inputs)

    nodes = []
    if node_names:
        scores = (gradients[1] * inputs[1].detach()).sum(1).relu()
        fractions, indices = (scores / scores.sum().clamp(min=1e-30)).topk(min(MAX_NODES, len(scores)))
        pairs = zip(indices.tolist(), fractions.tolist(), strict=True)
        nodes = [(node_names[index], fraction) for index, fraction in pairs if fraction]
    return Attribution(create_heatmap(compute_grad_cam(features.detach()[0, 1:], gradients[0][0, 1:])), nodes)


def compute_grad_cam(patches: Tensor, gradients: Tensor) -> Tensor:
    """Reduce (P, C) to (P,). A transformer's features are signed, so they are centered on the image's mean.

    Gradients are per patch, as in HiResCAM (Draelos and Carin, 2020). Spatially averaged gradients suit a
    network that pools its patches, but discard the effect of attention.
    """
    return ((patches - patches.mean(0)) * gradients).sum(1).relu()


def create_heatmap(patch_scores: Tensor) -> np.ndarray:
    """Scale `patch_scores` (P,) to a maximum of 1, and reshape them to a square."""
    scaled_scores = patch_scores / patch_scores.max().clamp(min=1e-30)
    return scaled_scores.view(math.isqrt(len(scaled_scores)), -1).cpu().numpy()
