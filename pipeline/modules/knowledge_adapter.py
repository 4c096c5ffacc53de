"""The knowledge adapter (MMCAP, section 3.2.3).

I images, P image tokens, C channels, V vision tokens, K concepts, D hidden size.
"""

import torch
from torch import Tensor, nn

from .attention import ImageTokenEmbedding, QueryDecoderLayer
from .transformer_config import AdapterConfig

VISION_SEGMENT, KNOWLEDGE_SEGMENT, PADDING_SEGMENT = range(3)


class KnowledgeAdapter(nn.Module):
    """A transformer decoder over the image, whose queries are learned tokens or concept embeddings."""

    def __init__(self, config: AdapterConfig, image_token_count: int, channel_count: int) -> None:
        super().__init__()
        hidden_size = config.width
        self.image_tokens = ImageTokenEmbedding(image_token_count, channel_count, hidden_size)
        self.vision_tokens = nn.Parameter(torch.randn(config.tokens, hidden_size))
        self.layers = nn.ModuleList(
            QueryDecoderLayer(hidden_size, config.heads, 4 * hidden_size, config.dropout)
            for _ in range(config.layers)
        )
        self.norm = nn.LayerNorm(hidden_size)

    def forward(self, features: Tensor) -> Tensor:
        """Return the vision prefix (I, V, D) of image features (I, P, C)."""
        return self._decode_queries(self.vision_tokens.expand(len(features), -1, -1), features)

    def compute_both_prefixes(
        self, features: Tensor, concepts: Tensor, concept_mask: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the vision prefix, and the knowledge prefix of `concepts` (I, K, D).

        One pass computes both, so the image's keys and values are shared. Self-attention is masked between
        the two, and wherever `concept_mask` (I, K) is false.
        """
        image_count, token_count = len(features), len(self.vision_tokens)
        queries = torch.cat([self.vision_tokens.expand(image_count, -1, -1), concepts], dim=1)
        concept_segments = torch.where(concept_mask, KNOWLEDGE_SEGMENT, PADDING_SEGMENT)
        segments = nn.functional.pad(concept_segments, (token_count, 0), value=VISION_SEGMENT)
        prefixes = self._decode_queries(queries, features, segments[:, :, None] == segments[:, None, :])
        return prefixes[:, :token_count], prefixes[:, token_count:]

    def _decode_queries(self, queries: Tensor, features: Tensor, mask: Tensor | None = None) -> Tensor:
        image_tokens = self.image_tokens(features)
        for layer in self.layers:
            queries = layer(queries, image_tokens, mask)
        return self.norm(queries)
