"""Embed names, relations and questions with a frozen sentence encoder. E is its hidden size."""

from collections.abc import Sequence
from itertools import accumulate, batched, chain

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..data.batching.batches import TextBatch
from ..data.batching.collators import MAX_QUESTION_TOKENS
from ..modules.text_encoder import TextEncoder

ENCODER_ROLE = "graph_text_encoder"
BATCH_SIZE = 128


class SentenceEmbedder(nn.Module):
    """A sentence encoder with precomputed embeddings of `texts` in `table`, to reduce load time."""

    table: Tensor

    def __init__(self, encoder: TextEncoder, texts: Sequence[str]) -> None:
        super().__init__()
        self.encoder = encoder.requires_grad_(False)
        self.text_to_row = {text: row for row, text in enumerate(texts)}
        self.register_buffer("table", torch.zeros(len(texts), encoder.hidden_size))

    def forward(self, texts: Sequence[str]) -> Tensor:
        """Return unit vectors (len(texts), E), from the table where it has them."""
        distinct_texts = sorted(set(texts), key=lambda text: (len(text), text))
        saved_texts = [text for text in distinct_texts if text in self.text_to_row]
        new_texts = [text for text in distinct_texts if text not in self.text_to_row]
        saved_embeddings = self.table[[self.text_to_row[text] for text in saved_texts]]
        embeddings = torch.cat([saved_embeddings, encode_sentences(self.encoder, new_texts)])
        rows = {text: row for row, text in enumerate(saved_texts + new_texts)}
        return embeddings[[rows[text] for text in texts]]

    def embed_words(self, words: Sequence[str]) -> Tensor:
        """Return the normalized mean input embedding of each word's tokens, which needs no forward pass."""
        weight, device = self.encoder.network.get_input_embeddings().weight, self.table.device
        token_ids = (
            self.encoder.tokenizer(list(words), add_special_tokens=False)["input_ids"] if words else []
        )
        offsets = torch.tensor(list(accumulate(map(len, token_ids), initial=0)), device=device)
        flat_ids = torch.tensor([*chain(*token_ids)], dtype=torch.long, device=device)
        return F.normalize(F.embedding_bag(flat_ids, weight, offsets, include_last_offset=True), dim=1)


@torch.no_grad()
def encode_sentences(encoder: TextEncoder, texts: Sequence[str]) -> Tensor:
    """Return unit vectors (len(texts), E), from at most `MAX_QUESTION_TOKENS` tokens of each text."""
    collator, device = encoder.eval().create_collator(), encoder.network.device
    embeddings = [torch.zeros(0, encoder.hidden_size, device=device)]
    for batch in map(collator, batched(texts, BATCH_SIZE, strict=False)):
        assert batch.input_ids is not None
        truncated_batch = TextBatch(
            input_ids=batch.input_ids[:, :MAX_QUESTION_TOKENS],
            attention_mask=batch.attention_mask[:, :MAX_QUESTION_TOKENS],
        )
        embeddings.append(encoder.embed_sentences(truncated_batch.to(device)))
    return torch.cat(embeddings)
