import numpy as np
import polars as pl
import pytest
import torch
from safetensors.torch import load_file

from kg.transe.config import TransEConfig
from kg.transe.evaluation import compute_filtered_ranks
from kg.transe.train import embed_graph
from tests.kg.factories import read_file_contents
from tests.kg.transe.triples import add_inverse_triples, concatenate_splits

CYCLE_TRIPLES = np.array([(node, step - 1, (node + step) % 5) for node in range(5) for step in (1, 2)])


def train_transe(factory, triples, node_count, device="cpu", **settings):
    triples = add_inverse_triples(triples)
    graph = factory.write_tables(
        nodes={"id": range(node_count)},
        relations={"name": range(triples[:, 1].max() + 1)},
        edges=pl.DataFrame(triples, ["head", "relation", "tail"], orient="row"),
    )
    output_directory = factory.create_directory()
    return embed_graph(TransEConfig(**settings), graph, output_directory, device), output_directory


def test_umls_benchmark_exceeds_chance(factory, umls_dataset):
    metrics, _ = train_transe(
        factory, concatenate_splits(umls_dataset), umls_dataset.num_entities, dimension=64, epochs=8
    )
    # Random ranking gives an MRR of about 0.05 and Hits@10 of about 0.09.
    assert metrics["mrr"] > 0.55
    assert metrics["hits_at_10"] > 0.85


def test_small_graph_embeds_every_node_in_order(factory):
    path_triples = np.array([(3, 0, 0), (0, 0, 2), (2, 0, 1)])
    _, output_directory = train_transe(
        factory, path_triples, node_count=5, dimension=16, epochs=100, learning_rate=0.03
    )
    embeddings = load_file(output_directory / "embeddings.safetensors")
    entities, relations = embeddings["entities"], embeddings["relations"]
    assert (entities.shape, relations.shape, entities.dtype) == ((5, 16), (2, 16), torch.float32)
    assert entities.norm(dim=1).tolist() == pytest.approx([1] * 5, abs=1e-4)
    assert compute_filtered_ranks(entities, relations, path_triples, path_triples).max() <= 2


def test_graph_without_test_triples_has_null_metrics(factory):
    metrics, output_directory = train_transe(factory, np.array([(0, 0, 1)]), node_count=2, epochs=2)
    assert metrics == {"held_out_facts": 0, "mrr": None, "hits_at_10": None}
    assert load_file(output_directory / "embeddings.safetensors")["entities"].isfinite().all()


def test_output_depends_only_on_seed(factory):
    reference_files, same_seed_files, other_seed_files = (
        read_file_contents(train_transe(factory, CYCLE_TRIPLES, 6, epochs=3, seed=seed)[1])
        for seed in (0, 0, 1)
    )
    assert reference_files == same_seed_files != other_seed_files


def test_cuda_metrics_match_cpu(factory, umls_dataset, cuda_device):
    triples = concatenate_splits(umls_dataset)
    metrics, _ = train_transe(
        factory, triples, umls_dataset.num_entities, cuda_device, dimension=32, epochs=4
    )
    expected, _ = train_transe(factory, triples, umls_dataset.num_entities, dimension=32, epochs=4)
    assert metrics["mrr"] == pytest.approx(expected["mrr"], abs=0.05) and metrics["mrr"] > 0.2
