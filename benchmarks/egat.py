"""Benchmark a two-layer EGAT on one batch's concepts: subgraph sampling, forward and backward."""

from collections.abc import Iterator
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.nn import GATConv

from pipeline.models.concept_alignment.model import EmbeddedGraph
from pipeline.modules.egat import EGAT

from .harness import ResultRow, compare_timings
from .random_data import generate_zipf_graph
from .torch_utils import DEVICE, require_close, synchronize_device

HIDDEN_SIZE, LAYER_COUNT, CONCEPT_COUNT = 1024, 2, 60


class SubgraphEGAT(nn.Module):
    def __init__(self, graph: EmbeddedGraph) -> None:
        super().__init__()
        features, relations = graph.compute_node_features(), graph.relations
        node_shape, relation_shape = (len(features), features.shape[1]), (len(relations), relations.shape[1])
        self.egat = EGAT(node_shape, relation_shape, len(graph.edges), HIDDEN_SIZE, LAYER_COUNT)
        self.egat.set_graph(features, relations, graph.edges)
        self.sampler = self.egat.create_sampler()

    def forward(self, concepts: Tensor) -> Tensor:
        return self.egat(self.sampler(concepts).to(DEVICE))


class FullGraphGAT(nn.Module):
    def __init__(self, graph: EmbeddedGraph) -> None:
        super().__init__()
        self.features, edges = graph.compute_node_features().to(DEVICE), graph.edges.to(DEVICE)
        self.edge_index = edges[:, [2, 0]].T.contiguous()
        self.edge_features = graph.relations.to(DEVICE)[edges[:, 1]]
        self.layers = nn.ModuleList(
            GATConv(HIDDEN_SIZE, HIDDEN_SIZE, edge_dim=graph.relations.shape[1], fill_value=0.0, bias=False)
            for _ in range(LAYER_COUNT)
        )

    def forward(self, concepts: Tensor) -> Tensor:
        first_layer, second_layer = self.layers
        hidden_states = F.elu(first_layer(self.features, self.edge_index, self.edge_features))
        return second_layer(hidden_states, self.edge_index, self.edge_features)[concepts]


@torch.no_grad()
def copy_weights(gat_layers: nn.ModuleList, egat_layers: nn.ModuleList) -> None:
    """Multiply GATConv's projections by its attention vectors to compute A of equation 5."""
    for source_layer, target_layer in zip(gat_layers.children(), egat_layers.children(), strict=True):
        weights = dict(source_layer.named_parameters())
        names = ("att_dst", "lin"), ("att_edge", "lin_edge"), ("att_src", "lin")
        A = torch.cat(
            [weights[score].flatten() @ weights[f"{projection}.weight"] for score, projection in names]
        )
        target_layer.load_state_dict({"A.weight": A[None], "W.weight": weights["lin.weight"]})


def run_forward_backward(network: nn.Module, concepts: Tensor) -> list[Tensor]:
    output = network(concepts)
    torch.autograd.grad(output.square().sum(), list(network.parameters()))
    synchronize_device()
    return [output.detach()]


def benchmark_egat(profile: str | None) -> Iterator[ResultRow]:
    for scale in (0.1, 1):
        torch.manual_seed(0)
        graph = generate_zipf_graph(scale)
        baseline_model, candidate_model = FullGraphGAT(graph), SubgraphEGAT(graph)
        copy_weights(baseline_model.layers, candidate_model.egat.layers)
        concepts = graph.edges[torch.randint(len(graph.edges), (CONCEPT_COUNT,)), 0]  # weighted by degree
        yield from compare_timings(
            "egat",
            f"{len(graph.entities):,} nodes",
            partial(run_forward_backward, candidate_model.to(DEVICE), concepts),
            {"GATConv": partial(run_forward_backward, baseline_model.to(DEVICE), concepts.to(DEVICE))},
            require_close,
        )
