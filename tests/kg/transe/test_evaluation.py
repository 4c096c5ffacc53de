import numpy as np
import pytest
import torch
from pykeen.evaluation import RankBasedEvaluator
from pykeen.models import TransE

from kg.transe.evaluation import compute_filtered_ranks, sample_test_mask
from tests.kg.transe.triples import add_inverse_triples, concatenate_splits


def test_filtered_ranks_match_pykeen(umls_dataset):
    model = TransE(triples_factory=umls_dataset.training, embedding_dim=8, scoring_fct_norm=2, random_seed=0)
    all_triples, test_triples = concatenate_splits(umls_dataset), umls_dataset.testing.mapped_triples[:100]
    evaluator = RankBasedEvaluator(metrics=["mrr"], add_defaults=False)
    expected = evaluator.evaluate(
        model, test_triples, 100, additional_filter_triples=[torch.from_numpy(all_triples)]
    )
    with torch.no_grad():
        embeddings = model.entity_representations[0](), model.relation_representations[0]()
        ranks = compute_filtered_ranks(*embeddings, test_triples.numpy(), all_triples)
    assert ranks.reciprocal().mean().item() == pytest.approx(expected.get_metric("mrr"), abs=1e-4)


def test_split_includes_inverses_and_keeps_all_nodes_and_relations(umls_dataset):
    triples = add_inverse_triples(concatenate_splits(umls_dataset))
    test_mask = sample_test_mask(triples, fraction=0.5, seed=0)
    assert test_mask.mean() == pytest.approx(0.5, abs=0.05)
    assert np.array_equal(*np.split(test_mask, 2))
    for column in range(3):
        assert set(triples[~test_mask, column]) == set(triples[:, column])
