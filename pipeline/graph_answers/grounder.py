"""Score image locations against the embedding of an entity's name.

I images, P image tokens, C channels, N names, E text embedding size, G map size.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..modules.attention import ImageTokenEmbedding

MAP_SIZE = 24  # each patch predicts several cells, so a map is finer than the encoder's grid
CELL_SIZE = 32  # the embedding size of a cell
NAME_SCALE = 8.0  # unit-norm name embeddings would train their projections slowly
DROPOUT = 0.2


class EntityGrounder(nn.Module):
    def __init__(self, token_count: int, channel_count: int, text_size: int, hidden_size: int) -> None:
        super().__init__()
        self.grid_size = math.isqrt(token_count - 1)
        self.upscale_factor = max(1, MAP_SIZE // self.grid_size)
        self.map_size = self.grid_size * self.upscale_factor
        self.image_tokens = ImageTokenEmbedding(token_count, channel_count, hidden_size)
        self.context = nn.Sequential(nn.Conv2d(hidden_size, hidden_size, 3, padding=1), nn.GELU())
        self.global_context = nn.Linear(hidden_size, hidden_size)
        self.project_cells = nn.Conv2d(hidden_size, CELL_SIZE * self.upscale_factor**2, 1)
        self.project_image = nn.Linear(2 * hidden_size, hidden_size)
        self.cell_queries = nn.Linear(text_size, CELL_SIZE)
        self.image_queries = nn.Linear(text_size, hidden_size + 1)
        self.dropout = nn.Dropout(DROPOUT)

    def forward(self, features: Tensor, names: Tensor) -> tuple[Tensor, Tensor]:
        """Return presence logits (I, N) and location logits (I, N, G²), for `names` (N, E)."""
        pooled_features, location_logits = self.encode_images(features, names)
        return self.score_presence(pooled_features, pool_logits(location_logits), names), location_logits

    def encode_images(self, features: Tensor, names: Tensor) -> tuple[Tensor, Tensor]:
        """Return the pooled features (I, 2 * hidden_size) and the location logits (I, N, G²)."""
        tokens = self.dropout(self.image_tokens(features))
        patches = tokens[:, 1:] + self.global_context(tokens[:, :1])
        patches = F.gelu(patches).mT.unflatten(2, (self.grid_size, self.grid_size))
        patches = patches + self.context(patches)
        cells = F.pixel_shuffle(self.project_cells(patches), self.upscale_factor).flatten(2)
        location_logits = self.cell_queries(NAME_SCALE * names) @ cells
        return torch.cat([tokens[:, 0], patches.mean((2, 3))], dim=1), location_logits

    def score_presence(self, pooled_features: Tensor, pooled_logits: Tensor, names: Tensor) -> Tensor:
        """Return presence logits (I, N). `pooled_logits` let presence train the maps of names with no box."""
        summary = self.dropout(self.project_image(pooled_features))
        queries = self.image_queries(NAME_SCALE * names)
        return pooled_logits + summary @ queries[:, 1:].T / 4 + queries[:, 0] - 3

    def get_cell_centers(self) -> Tensor:
        """Return the (x, y) of each cell (G², 2), as fractions of the image size, in row-major order."""
        centers = (torch.arange(self.map_size, device=self.cell_queries.weight.device) + 0.5) / self.map_size
        return torch.cartesian_prod(centers, centers).flip(1)


def pool_logits(location_logits: Tensor) -> Tensor:
    """Return the log-mean-exp (I, N) of each map."""
    return location_logits.logsumexp(2) - math.log(location_logits.shape[2])
