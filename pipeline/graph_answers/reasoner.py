"""Route a question, and score the triples whose head is in the image.

B questions, V visual concepts, T triples whose head matches a concept, R relations, E text embedding size.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

EMBEDDING_SCALE = 8.0  # unit-norm embeddings would train their projections slowly
RELATION_SCALE = 20.0  # on cosine similarities
LINK_SCALE = 20.0
MATCH_SCALE = 20.0
MIN_MATCH = 0.55  # the similarity of a question's words to a tail at which a reverse route is half applicable
GEOMETRY_SIZE = 5


class Route(IntEnum):
    MODEL = 0  # the graph is not used
    NAMED = 1  # the question names an entity: "How is pneumothorax treated?"
    TAIL = 2  # the head is in the image: "How is this disease treated?"
    HEAD = 3  # the question describes a tail: "Which organ stores urine?"
    EXISTS = 4  # likewise, with a yes or a no: "Is there an organ that stores urine?"


@dataclass(frozen=True)
class QuestionFeatures:
    embeddings: Tensor  # (B, E)
    masked_embeddings: Tensor  # (B, E), with any named entity replaced by a placeholder
    mention_flags: Tensor  # (B, 3): whether the named entity is a head, a tail and a visual concept
    named_scores: Tensor  # (B,) the similarity of the question to the named entity's best relation, or 0
    tail_matches: Tensor  # (B, T) how well the question's words cover each tail

    def select_rows(self, indices: Tensor) -> Self:
        return type(self)(*(tensor[indices] for tensor in vars(self).values()))


@dataclass(frozen=True)
class VisualGraph:
    """The subgraph of the H heads that are link candidates for a visual concept."""

    concept_embeddings: Tensor  # (V, E)
    head_embeddings: Tensor  # (H, E)
    link_mask: Tensor  # (V, H) the heads that each concept may be
    triple_heads: Tensor  # (T,)
    triple_relations: Tensor  # (T, E) the embedding of each triple's relation


@dataclass(frozen=True)
class RouteScores:
    links: Tensor  # (V, T) from `GraphReasoner.compute_links`
    tail_log_probs: Tensor  # (B, T) under Route.TAIL
    concept_scores: Tensor  # (B, V) the probability that a concept is present and has the described tail
    triple_weights: Tensor  # (B, T) each tail's match, relative to the best one
    applicability: Tensor  # (B,) whether the question describes any tail

    @property
    def yes_probabilities(self) -> Tensor:
        return self.concept_scores.amax(1).clamp(0.02, 0.98)


class GraphReasoner(nn.Module):
    def __init__(self, concept_count: int, text_size: int, hidden_size: int) -> None:
        super().__init__()
        self.router = nn.Sequential(
            nn.Dropout(0.1), nn.Linear(text_size, hidden_size), nn.GELU(), nn.Linear(hidden_size, len(Route))
        )
        self.route_evidence = nn.Linear(5, len(Route), bias=False)
        self.relation_shift = nn.Linear(text_size, text_size, bias=False)
        self.geometry_weights = nn.Linear(text_size, GEOMETRY_SIZE)
        self.concept_shift = nn.Parameter(torch.zeros(concept_count, text_size))
        self.presence_weight = nn.Parameter(torch.ones(()))
        for layer in (self.route_evidence, self.relation_shift, self.geometry_weights):
            nn.init.zeros_(layer.weight)

    def compute_route_log_probs(self, questions: QuestionFeatures) -> Tensor:
        flags, best_matches = questions.mention_flags, F.pad(questions.tail_matches, (1, 0)).amax(1)
        evidence = torch.cat([flags, torch.stack([questions.named_scores, best_matches], dim=1)], dim=1)
        logits = self.router(EMBEDDING_SCALE * questions.masked_embeddings) + self.route_evidence(
            EMBEDDING_SCALE * evidence
        )
        # A head that is neither visible nor a tail cannot describe something else in the image.
        is_head_only = flags[:, :1] * (1 - flags[:, 1:].amax(1, keepdim=True)) > 0
        is_image_route = torch.arange(len(Route), device=flags.device) > Route.NAMED
        return logits.masked_fill(is_head_only & is_image_route, -20).log_softmax(1)

    def compute_links(self, graph: VisualGraph) -> Tensor:
        """Return the probability (V, T) that a concept is a triple's head."""
        similarities = (graph.concept_embeddings + self.concept_shift) @ graph.head_embeddings.T
        links = (LINK_SCALE * similarities).masked_fill(~graph.link_mask, -1e4).softmax(1) * graph.link_mask
        return links[:, graph.triple_heads]

    def forward(self, questions: QuestionFeatures, concepts: Tensor, graph: VisualGraph) -> RouteScores:
        """Compute the scores of the TAIL, HEAD and EXISTS routes.

        Args:
            questions: The encoded questions.
            concepts: (B, V, 1 + GEOMETRY_SIZE), from `summarize_concepts` for each question's image.
            graph: The triples to score.
        """
        links = self.compute_links(graph)
        presence_logits, geometry = concepts[..., 0], concepts[..., 1:]
        geometry_weights = self.geometry_weights(EMBEDDING_SCALE * questions.embeddings)
        concept_logits = self.presence_weight * F.logsigmoid(presence_logits)
        concept_logits = concept_logits + (geometry * geometry_weights[:, None]).sum(2)
        head_log_probs = (concept_logits.softmax(1) @ links + 1e-12).log()
        queries = questions.masked_embeddings + self.relation_shift(questions.masked_embeddings)
        tail_logits = head_log_probs + RELATION_SCALE * queries @ graph.triple_relations.T

        best_matches = questions.tail_matches.amax(1, keepdim=True)
        triple_weights = (MATCH_SCALE * (questions.tail_matches - best_matches)).exp()
        return RouteScores(
            links,
            tail_logits.log_softmax(1),
            presence_logits.sigmoid() * (triple_weights @ links.T).clamp(max=1),
            triple_weights,
            (MATCH_SCALE * (best_matches[:, 0] - MIN_MATCH)).sigmoid(),
        )


def summarize_concepts(presence_logits: Tensor, location_logits: Tensor, cell_centers: Tensor) -> Tensor:
    """Return (I, V, 1 + GEOMETRY_SIZE): the presence logit, then the map's center, its square and spread."""
    coordinates, maps = 4 * (cell_centers - 0.5), location_logits.softmax(2)
    centers = maps @ coordinates
    standard_deviations = (
        (maps @ coordinates.square() - centers.square()).sum(2, keepdim=True).clamp(min=0).sqrt()
    )
    return torch.cat([presence_logits[..., None], centers, centers.square(), standard_deviations], dim=2)
