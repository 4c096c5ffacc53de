"""Fitting the threshold at which an image route cites."""

import torch

from pipeline.graph_answers.config import GateState
from pipeline.graph_answers.gate import (
    MIN_PRECISION,
    GraphProposal,
    Route,
    compute_gate_features,
    compute_gate_probability,
    fit_gate_state,
)
from pipeline.graph_answers.text import hash_texts
from pipeline.knowledge import KnowledgeAnswer, Triple
from pipeline.models.base import Candidate

LEARNED_FACTS = [hash_texts("Cyst", "treatment"), hash_texts("Cyst", "treatment", "drainage")]


def create_features(probability, tail="drainage", network_answer="surgery"):
    result = KnowledgeAnswer(tail, facts=(Triple("Cyst", "treatment", tail, ""),), abstained=False)
    proposal = GraphProposal(Route.SUBJECT, result, probability)
    return compute_gate_features(proposal, Candidate(network_answer, 0.9), LEARNED_FACTS)


def test_threshold_reaches_precision_on_fitted_rows():
    generator = torch.Generator().manual_seed(0)
    probabilities = torch.rand(400, generator=generator)
    is_correct = probabilities.bernoulli(generator=generator).bool()
    features = [create_features(probability) for probability in probabilities.tolist()]
    gate = fit_gate_state(features, is_correct.tolist())
    is_cited = torch.tensor([compute_gate_probability(gate, row) >= gate.threshold for row in features])
    assert gate.threshold > GateState().threshold and is_cited.sum() > 20
    assert is_correct[is_cited].float().mean() >= MIN_PRECISION


def test_route_that_is_mostly_wrong_cites_nothing():
    gate = fit_gate_state([create_features(0.99)] * 20, [True, False] * 10)
    assert compute_gate_probability(gate, create_features(0.99)) < gate.threshold


def test_editing_learned_tail_changes_no_feature():
    for network_answer in ("drainage", "surgery"):
        expected = create_features(0.7, "drainage", network_answer)
        assert torch.equal(create_features(0.7, "bed rest", network_answer), expected)
