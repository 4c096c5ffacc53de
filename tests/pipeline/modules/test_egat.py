import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from pipeline.modules.egat import EGAT
from tests.model_factory import create_small_graph


def apply_reference_layer(layer, h, graph):
    """Compute MMCAP's equations 4 and 5 for every node, one edge at a time."""
    outputs = []
    for i in range(len(h)):
        edges = [(graph.relations[r], j) for head, r, j in graph.edges.tolist() if head == i]
        edges.append((torch.zeros(4), i))
        scores = torch.cat([F.leaky_relu(layer.A(torch.cat([h[i], e, h[j]])), 0.2) for e, j in edges])
        outputs.append(
            sum(alpha * layer.W(h[j]) for alpha, (_, j) in zip(scores.softmax(0), edges, strict=True))
        )
    return torch.stack(outputs)


@given(st.integers(0, 99), st.lists(st.integers(0, 6), min_size=1, max_size=5))
def test_equations_4_and_5_on_subgraph_match_full_graph(seed, nodes):
    torch.manual_seed(seed)
    graph = create_small_graph(seed=seed)
    features = graph.compute_node_features()
    egat = EGAT(features.shape, graph.relations.shape, len(graph.edges), hidden_size=5, layer_count=2)
    egat.set_graph(features, graph.relations, graph.edges)
    hidden_states = F.elu(apply_reference_layer(egat.layers[0], features, graph))
    expected = apply_reference_layer(egat.layers[1], hidden_states, graph)[nodes]
    actual = egat(egat.create_sampler()(torch.tensor(nodes)))
    assert_close(actual, expected)
    gradients = (torch.autograd.grad(y.square().sum(), list(egat.parameters())) for y in (actual, expected))
    assert_close(*gradients, atol=1e-4, rtol=1e-4)
