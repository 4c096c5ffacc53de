"""Select the concept that a question refers to. B questions, V visual concepts, E text embedding size."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

EMBEDDING_SCALE = 8.0  # unit-norm embeddings would train their projections slowly
GEOMETRY_SIZE = 5


class GraphReasoner(nn.Module):
    def __init__(self, text_size: int) -> None:
        super().__init__()
        self.geometry_weights = nn.Linear(text_size, GEOMETRY_SIZE)
        self.presence_weight = nn.Parameter(torch.ones(()))
        nn.init.zeros_(self.geometry_weights.weight)

    def forward(self, questions: Tensor, concepts: Tensor) -> Tensor:
        """Return logits (B, V), for `questions` (B, E) and each one's result of `summarize_concepts`."""
        presence_logits, geometry = concepts[..., 0], concepts[..., 1:]
        geometry_weights = self.geometry_weights(EMBEDDING_SCALE * questions)
        position_logits = (geometry * geometry_weights[:, None]).sum(2)
        return self.presence_weight * F.logsigmoid(presence_logits) + position_logits


def summarize_concepts(presence_logits: Tensor, location_logits: Tensor, cell_centers: Tensor) -> Tensor:
    """Return (I, V, 1 + GEOMETRY_SIZE): the presence logit, then the map's center, its square and spread."""
    coordinates, maps = 4 * (cell_centers - 0.5), location_logits.softmax(2)
    centers = maps @ coordinates
    standard_deviations = (
        (maps @ coordinates.square() - centers.square()).sum(2, keepdim=True).clamp(min=0).sqrt()
    )
    return torch.cat([presence_logits[..., None], centers, centers.square(), standard_deviations], dim=2)
