"""Select the edges that a graph network needs for a batch of nodes.

Each layer is computed only for the input nodes of the next layer. The result equals that of a forward pass
over the whole graph.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from .batches import TensorBatch, padded_field

NO_RELATION = -1  # marks a padding edge


@dataclass(frozen=True, kw_only=True)
class LayerEdges(TensorBatch):
    """The e incoming edges of one layer's n target nodes, grouped by target."""

    targets: Tensor = padded_field(0)  # (n,) rows of the layer's input
    degrees: Tensor = padded_field(0)  # (n,) the number of edges of each target
    target_indices: Tensor = padded_field(0)  # (e,) indices into `targets`
    relations: Tensor = padded_field(0, NO_RELATION)  # (e,)
    neighbors: Tensor = padded_field(0)  # (e,) rows of the layer's input


@dataclass(frozen=True, kw_only=True)
class Subgraph(TensorBatch):
    layers: list[LayerEdges]  # from the first layer, whose input is every node, to the last
    output_indices: Tensor = padded_field(0)  # each requested node's row in the last layer's output


@dataclass(frozen=True)
class SubgraphSampler:
    """A graph in CSR format, and the layer count of its graph network."""

    edge_offsets: Tensor  # (nodes + 1,)
    edge_relations: Tensor  # (edges,)
    edge_neighbors: Tensor  # (edges,)
    layer_count: int

    def __call__(self, nodes: Tensor) -> Subgraph:
        if not self.layer_count:
            return Subgraph(layers=[], output_indices=nodes)
        nodes, output_indices = nodes.unique(return_inverse=True)
        layers = []
        for depth in reversed(range(self.layer_count)):
            first_edges = self.edge_offsets[nodes]
            degrees = self.edge_offsets[nodes + 1] - first_edges
            offsets, target_indices = degrees.cumsum(0) - degrees, torch.repeat_interleave(degrees)
            edges = torch.arange(len(target_indices)) + (first_edges - offsets)[target_indices]
            targets, neighbors = nodes, self.edge_neighbors[edges]
            if depth:  # self-loops put every target among the neighbors
                nodes, neighbors = neighbors.unique(return_inverse=True)
                targets = torch.searchsorted(nodes, targets)
            layers.append(
                LayerEdges(
                    targets=targets,
                    degrees=degrees,
                    target_indices=target_indices,
                    relations=self.edge_relations[edges],
                    neighbors=neighbors,
                )
            )
        return Subgraph(layers=layers[::-1], output_indices=output_indices)
