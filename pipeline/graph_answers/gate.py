"""Estimate whether an image route's answer is correct, and fit the threshold for citing it."""

from collections.abc import Collection, Sequence
from enum import IntEnum
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..data.answers import normalize_answer
from ..knowledge import KnowledgeAnswer
from ..models.base import Candidate
from ..modules.lbfgs import minimize_loss
from .config import GateState
from .text import hash_texts, split_phrases

# Validation rows cover few facts. At 0.9, held-out precision gains a point, and recall loses ten.
MIN_PRECISION = 0.8


class Route(IntEnum):
    SUBJECT = 0  # "How is this disease treated?"
    SELECTION = 1  # "Which organ in the picture stores urine?"
    PRESENCE = 2  # "Is there an organ that stores urine?"


class GraphProposal(NamedTuple):
    route: Route
    result: KnowledgeAnswer
    probability: float  # that the grounder found the right entities


def has_same_items(first: str, second: str) -> bool:
    """Return whether two answers list the same items, in any order."""
    first_items, second_items = (set(map(normalize_answer, split_phrases(text))) for text in (first, second))
    return first_items == second_items


def compute_gate_features(
    proposal: GraphProposal, network_answer: Candidate, learned_facts: Collection[int]
) -> Tensor:
    """Return the one-hot route, the proposal's log-odds, and the network's support and objection.

    For `Route.SUBJECT`, the network is compared with the tail that it was trained on, so editing that tail
    changes no feature. It cannot object to a fact that it never learned.
    """
    result, is_learned = proposal.result, True
    is_supported = has_same_items(result.answer, network_answer.answer)
    if proposal.route == Route.SUBJECT:
        is_learned = any(hash_texts(*fact[:2]) in learned_facts for fact in result.facts)
        is_supported |= any(hash_texts(*f[:2], network_answer.answer) in learned_facts for f in result.facts)
    log_odds = float(torch.tensor(proposal.probability).logit(eps=0.01))
    objection = network_answer.probability * (is_learned and not is_supported)
    routes = [proposal.route == route for route in Route]
    return torch.tensor([*routes, log_odds, is_supported, objection], dtype=torch.float)


def compute_gate_probability(gate: GateState, features: Tensor) -> float:
    return float((features @ torch.tensor(gate.weights)).sigmoid())


def fit_gate_state(features: Sequence[Tensor], is_correct: Sequence[bool]) -> GateState:
    """Fit a logistic regression, and the lowest threshold that gives `MIN_PRECISION`.

    The threshold is at least the default. If none gives that precision, it is at least `MIN_PRECISION`.
    """
    default_gate = GateState()
    if not features:
        return default_gate
    inputs, targets = torch.stack(list(features)), torch.tensor(is_correct).float()
    prior = torch.tensor(default_gate.weights)

    def compute_loss(weights: Tensor) -> Tensor:
        loss = F.binary_cross_entropy_with_logits(inputs @ weights, targets, reduction="sum")
        return loss + (weights - prior).square().sum() / 2

    weights = minimize_loss(compute_loss, prior)
    probabilities = (inputs @ weights).sigmoid()
    thresholds = torch.arange(default_gate.threshold, 1, 0.01)
    is_cited = (probabilities >= thresholds[:, None]).float()
    is_precise = is_cited @ targets >= MIN_PRECISION * is_cited.sum(1)
    is_precise &= is_cited.any(1) | (thresholds >= MIN_PRECISION)
    threshold = thresholds[is_precise].min() if is_precise.any() else 1.0
    return GateState(weights=tuple(weights.tolist()), threshold=round(float(threshold), 2))
