"""Knowledge graph embedding (equations 5 and 6).

B questions, T tokens, N nodes, C the text encoder's hidden size, D the model's hidden size.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .config import KGCMIModelConfig

LOOKUP_TEMPERATURE = 0.03  # on cosine similarities: concentrates the softmax on the top 2 or 3 nodes


class DenseGATLayer(nn.Module):
    """A graph attention layer on an adjacency matrix, which suits the small, dense organ graph."""

    non_edge_mask: Tensor

    def __init__(
        self, node_count: int, edges: list[tuple[int, int]], input_size: int, output_size: int
    ) -> None:
        super().__init__()
        adjacency = torch.eye(node_count, dtype=torch.bool)
        adjacency[torch.tensor(edges, dtype=torch.long).view(-1, 2).unbind(1)] = True
        self.register_buffer("non_edge_mask", ~(adjacency | adjacency.T), persistent=False)
        self.W = nn.Linear(input_size, output_size, bias=False)
        self.a = nn.Linear(output_size, 2, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        h = self.W(features)
        target_scores, neighbor_scores = self.a(h).unbind(1)
        scores = F.leaky_relu(target_scores[:, None] + neighbor_scores, 0.2)
        return F.elu(scores.masked_fill(self.non_edge_mask, -torch.inf).softmax(1) @ h)


class KnowledgeGraphEncoder(nn.Module):
    features: Tensor  # (N, C) the text embedding of each node's name

    def __init__(self, config: KGCMIModelConfig, text_size: int) -> None:
        super().__init__()
        node_count, hidden_size = len(config.nodes), config.width
        self.has_residual, self.uses_all_slots = config.node_residual, config.resample_text
        self.register_buffer("features", torch.zeros(node_count, text_size))
        input_sizes = [text_size] + [hidden_size] * (config.gat_layers - 1)
        self.gat = nn.Sequential(
            *(DenseGATLayer(node_count, config.edges, size, hidden_size) for size in input_sizes)
        )
        self.query, self.key, self.value = (nn.Linear(hidden_size, hidden_size, bias=False) for _ in range(3))
        self.slot_projection = nn.Parameter(torch.randn(config.queries, node_count) / math.sqrt(node_count))

    def forward(self, text: Tensor, text_mask: Tensor) -> Tensor:
        """Attend from the nodes to `text` (B, T, D), and project the N results to the text's slots."""
        nodes = self.gat(self.features)  # (N, D), eq. 5
        scores = self.key(text) @ self.query(nodes).T / math.sqrt(text.shape[-1])  # (B, T, N)
        attention = scores.masked_fill(~text_mask[:, :, None], -torch.inf).softmax(1)
        # Equation 6 and the projection, associated so that (B, N, D) is never materialized.
        projection = self.slot_projection if self.uses_all_slots else self.slot_projection[: text.shape[1]]
        slots = (attention @ projection.T).mT @ self.value(text)
        return slots + projection @ nodes if self.has_residual else slots

    def lookup_neighbors(self, hidden_states: Tensor, text_mask: Tensor) -> Tensor:
        """Return the mean features (B, C) of the neighbors of the nodes that best match a question token.

        This implements `lookup`, an extension to the paper: equation 6's node weights are independent of the
        question. For example, "Which organ stores urine?" matches `store urine`, and retrieves `bladder`.
        """
        features = self.features
        similarity = F.normalize(hidden_states, dim=-1) @ F.normalize(features - features.mean(0), dim=-1).T
        node_scores = similarity.masked_fill(~text_mask[:, :, None], -torch.inf).amax(1)  # (B, N)
        adjacency = (~self.get_buffer("gat.0.non_edge_mask")).fill_diagonal_(False).float()
        adjacency[:, 0] = 0  # the root is adjacent to every node
        return (node_scores / LOOKUP_TEMPERATURE).softmax(1) @ F.normalize(adjacency, p=1, dim=1) @ features
