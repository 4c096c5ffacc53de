"""Select the concept that a question refers to. B questions, V visual concepts, E text embedding size."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..knowledge import normalize_name

EMBEDDING_SCALE = 8.0  # unit-norm embeddings would train their projections slowly
GEOMETRY_SIZE = 5
# Fixed weights of (x, y, x², y², spread). Left and right are learned, as they may be the patient's sides.
POSITION_WEIGHTS = {
    **dict.fromkeys(("top", "topmost", "upper", "uppermost"), (0, -4, 0, 0, 0)),
    **dict.fromkeys(("bottom", "lower", "lowest"), (0, 4, 0, 0, 0)),
    **dict.fromkeys(("center", "centre", "central", "middle"), (0, 0, -4, -4, -8)),
}


class GraphReasoner(nn.Module):
    def __init__(self, text_size: int) -> None:
        super().__init__()
        self.geometry_weights = nn.Linear(text_size, GEOMETRY_SIZE)
        self.presence_weight = nn.Parameter(torch.ones(()))
        nn.init.zeros_(self.geometry_weights.weight)

    def forward(self, questions: Tensor, priors: Tensor, concepts: Tensor) -> Tensor:
        """Return logits (B, V).

        Args:
            questions: Their embeddings (B, E).
            priors: The result of `compute_position_priors`.
            concepts: Each question's result of `summarize_concepts`.
        """
        presence_logits, geometry = concepts[..., 0], concepts[..., 1:]
        geometry_weights = priors.to(questions.device) + self.geometry_weights(EMBEDDING_SCALE * questions)
        position_logits = (geometry * geometry_weights[:, None]).sum(2)
        return self.presence_weight * F.logsigmoid(presence_logits) + position_logits


def compute_position_priors(questions: Sequence[str]) -> Tensor:
    """Return the sum (B, GEOMETRY_SIZE) of the `POSITION_WEIGHTS` of each question's words."""
    word_sets = [set(normalize_name(question).split()) for question in questions]
    has_word = torch.tensor([[word in words for word in POSITION_WEIGHTS] for words in word_sets])
    return has_word.float() @ torch.tensor(list(POSITION_WEIGHTS.values())).float()


def summarize_concepts(presence_logits: Tensor, location_logits: Tensor, cell_centers: Tensor) -> Tensor:
    """Return (I, V, 1 + GEOMETRY_SIZE): the presence logit, then the map's center, its square and spread."""
    coordinates, maps = 4 * (cell_centers - 0.5), location_logits.softmax(2)
    centers = maps @ coordinates
    standard_deviations = (
        (maps @ coordinates.square() - centers.square()).sum(2, keepdim=True).clamp(min=0).sqrt()
    )
    return torch.cat([presence_logits[..., None], centers, centers.square(), standard_deviations], dim=2)
