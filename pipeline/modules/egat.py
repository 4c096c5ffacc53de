"""An edge-featured graph attention network (MMCAP, section 3.2.2). N nodes, E edges, R relations."""

import warnings

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..data.batching.subgraphs import NO_RELATION, LayerEdges, Subgraph, SubgraphSampler
from ..devices import disable_autocast

with warnings.catch_warnings():  # PyTorch Geometric scripts two unused pooling classes on import
    warnings.filterwarnings("ignore", "`torch.jit.script` is", FutureWarning)
    from torch_geometric.index import index2ptr
    from torch_geometric.nn import MessagePassing
    from torch_geometric.utils import softmax

PADDING_SCORE = -1e30  # finite, so that a softmax over only padding edges is not NaN


class EGATLayer(MessagePassing):
    def __init__(self, input_size: int, output_size: int, relation_size: int) -> None:
        super().__init__(node_dim=0)
        self.split_sizes = [input_size, relation_size, input_size]
        self.A = nn.Linear(sum(self.split_sizes), 1, bias=False)
        self.W = nn.Linear(input_size, output_size, bias=False)

    def forward(self, h: Tensor, relations: Tensor, edges: LayerEdges) -> Tensor:
        # A[h_i ‖ e_ij ‖ h_j] is a sum of three terms, so each node and relation is scored once, not per edge.
        a_target, a_relation, a_neighbor = self.A.weight[0].split(self.split_sizes)
        with disable_autocast(h.device):  # a cast would copy all of h
            h = h.float()
            neighbor_scores, target_scores = (h @ torch.stack([a_neighbor, a_target], dim=1)).unbind(1)
            edge_scores = (relations @ a_relation).index_select(0, edges.relations.clamp(min=0))
            alpha = self.edge_updater(
                torch.stack([edges.neighbors, edges.target_indices]),
                score=(neighbor_scores, target_scores.index_select(0, edges.targets)),
                edge_score=edge_scores.masked_fill(edges.relations == NO_RELATION, PADDING_SCORE),
                size=(len(h), len(edges.targets)),
            )
            aggregated_messages = sum_neighbors(h, alpha, edges)
        return self.W(aggregated_messages)  # equation 4, with the sum taken before W

    def edge_update(
        self, score_i: Tensor, edge_score: Tensor, score_j: Tensor, index: Tensor, size_i: int
    ) -> Tensor:
        """Compute the attention coefficients of equation 5."""
        return softmax(F.leaky_relu(score_i + edge_score + score_j, 0.2), index, num_nodes=size_i)


def sum_neighbors(h: Tensor, weights: Tensor, edges: LayerEdges) -> Tensor:
    """Return each target's weighted sum of its neighbors in `h`, without storing a vector for each edge."""
    if torch.compiler.is_compiling():  # fused into one kernel, which is parallel over edges
        messages = weights[:, None] * h.index_select(0, edges.neighbors)
        return h.new_zeros(edges.targets.shape[0], h.shape[1]).index_add(0, edges.target_indices, messages)
    offsets = edges.degrees.cumsum(0) - edges.degrees
    return F.embedding_bag(edges.neighbors, h, offsets, mode="sum", per_sample_weights=weights)


class EGAT(nn.Module):
    """The graph is stored in buffers, in CSR format, with a self-loop on every node."""

    features: Tensor
    relations: Tensor
    edge_offsets: Tensor
    edge_relations: Tensor
    edge_neighbors: Tensor

    def __init__(
        self,
        node_shape: tuple[int, int],
        relation_shape: tuple[int, int],
        edge_count: int,
        hidden_size: int,
        layer_count: int,
    ) -> None:
        super().__init__()
        (node_count, node_size), (relation_count, relation_size) = node_shape, relation_shape
        self.register_buffer("features", torch.zeros(node_shape))
        self.register_buffer("relations", torch.zeros(relation_count + 1, relation_size))
        self.register_buffer("edge_offsets", torch.zeros(node_count + 1).long())
        self.register_buffer("edge_relations", torch.zeros(edge_count + node_count).long())
        self.register_buffer("edge_neighbors", torch.zeros(edge_count + node_count).long())
        self.layers = nn.ModuleList(
            EGATLayer(hidden_size if depth else node_size, hidden_size, relation_size)
            for depth in range(layer_count)
        )
        self.projection = None if layer_count else nn.Linear(node_size, hidden_size, bias=False)

    def set_graph(self, node_features: Tensor, relation_features: Tensor, triples: Tensor) -> None:
        """Store `triples` (E, 3). The self-loop relation is the last, and is zero: in TransE, h + 0 = h."""
        nodes = torch.arange(len(self.features))
        self_loops = torch.stack([nodes, torch.full_like(nodes, len(relation_features)), nodes], dim=1)
        edges = torch.cat([triples, self_loops])
        heads, relations, tails = edges[edges[:, 0].argsort(stable=True)].T
        self.features.copy_(node_features)
        self.relations[:-1] = relation_features
        self.edge_offsets.copy_(index2ptr(heads.contiguous(), len(nodes)))
        self.edge_relations.copy_(relations)
        self.edge_neighbors.copy_(tails)

    def create_sampler(self) -> SubgraphSampler:
        csr = self.edge_offsets.cpu(), self.edge_relations.cpu(), self.edge_neighbors.cpu()
        return SubgraphSampler(*csr, len(self.layers))

    def forward(self, subgraph: Subgraph) -> Tensor:
        """Return one embedding for each node that `subgraph` was sampled for."""
        if self.projection:
            return self.projection(self.features[subgraph.output_indices])
        h = self.features
        for depth, (layer, edges) in enumerate(zip(self.layers, subgraph.layers, strict=True)):
            h = layer(F.elu(h) if depth else h, self.relations, edges)
        return h.index_select(0, subgraph.output_indices)
