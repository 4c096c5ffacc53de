"""Embed names and questions with a frozen sentence encoder. E is its hidden size."""

from collections.abc import Sequence
from itertools import batched

import torch
from torch import Tensor, nn

from ..data.batching.batches import TextBatch
from ..data.batching.collators import MAX_QUESTION_TOKENS
from ..modules.text_encoder import TextEncoder

ENCODER_ROLE = "graph_text_encoder"
BATCH_SIZE = 128


class SentenceEmbedder(nn.Module):
    def __init__(self, encoder: TextEncoder) -> None:
        super().__init__()
        self.encoder = encoder.requires_grad_(False)

    @torch.no_grad()
    def forward(self, texts: Sequence[str]) -> Tensor:
        """Return unit vectors (len(texts), E), from at most `MAX_QUESTION_TOKENS` tokens of each text."""
        collator, device = self.encoder.eval().create_collator(), self.encoder.network.device
        embeddings = [torch.zeros(0, self.encoder.hidden_size, device=device)]
        for batch in map(collator, batched(texts, BATCH_SIZE, strict=False)):
            assert batch.input_ids is not None
            truncated_batch = TextBatch(
                input_ids=batch.input_ids[:, :MAX_QUESTION_TOKENS],
                attention_mask=batch.attention_mask[:, :MAX_QUESTION_TOKENS],
            )
            embeddings.append(self.encoder.embed_sentences(truncated_batch.to(device)))
        return torch.cat(embeddings)
