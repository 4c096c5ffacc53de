import pytest
import torch

from pipeline.data.batching.subgraphs import SubgraphSampler


@pytest.mark.parametrize(("layer_count", "expected_targets"), [(1, [0]), (2, [0, 1]), (3, [0, 1, 2])])
def test_first_layer_computes_only_receptive_field(layer_count, expected_targets):
    neighbors = torch.tensor([1, 0, 2, 1, 3, 2, 3])  # the path 0, 1, 2, 3, with self-loops
    sampler = SubgraphSampler(torch.tensor([0, 2, 4, 6, 7]), torch.zeros(7).long(), neighbors, layer_count)
    subgraph = sampler(torch.tensor([0, 0]))
    assert subgraph.layers[0].targets.tolist() == expected_targets
    assert subgraph.output_indices.tolist() == [0, 0]
