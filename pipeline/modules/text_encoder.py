"""A pretrained text encoder, for questions and graph node names. B texts, T tokens, C channels."""

from collections.abc import Sequence
from itertools import batched

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import AutoModel

from ..data.batching.batches import TextBatch
from ..data.batching.collators import TextCollator
from .attention import expand_attention_mask
from .backbone_config import BackboneConfig
from .backbones import BackboneLoader

MAX_CACHED_TEXTS = 20_000  # about 400 MB at MiniLM's hidden size
BATCH_SIZE = 128


class TextEncoder(nn.Module):
    def __init__(self, config: BackboneConfig, backbones: BackboneLoader, role: str = "text_encoder") -> None:
        super().__init__()
        self.network = backbones.load_network(role, config, AutoModel)
        self.network.pooler = None  # only the token states are used
        self.tokenizer = backbones.load_tokenizer(role, config)
        self.hidden_size: int = self.network.config.hidden_size

    def forward(self, texts: TextBatch) -> Tensor:
        """Return the hidden states (B, T, C), computed from the input ids unless they are cached."""
        if texts.hidden_states is not None:
            return texts.hidden_states
        attention_mask = expand_attention_mask(self.network, texts.attention_mask)
        return self.network(input_ids=texts.input_ids, attention_mask=attention_mask).last_hidden_state

    def embed_sentences(self, texts: TextBatch) -> Tensor:
        """Return the L2-normalized mean (B, C) of each text's hidden states."""
        return F.normalize((self(texts) * texts.attention_mask[:, :, None]).sum(1), dim=1)

    @torch.no_grad()
    def encode_texts(self, texts: Sequence[str]) -> dict[str, Tensor]:
        """Return the unpadded hidden states (T, C) of each distinct text, on the CPU and without dropout."""
        self.eval()
        collator, hidden_states = TextCollator(self.tokenizer), {}
        for chunk in batched(
            sorted(set(texts), key=lambda text: (len(text), text)), BATCH_SIZE, strict=False
        ):
            batch = collator(chunk).to(self.network.device)
            for text, states, mask in zip(chunk, self(batch), batch.attention_mask, strict=True):
                hidden_states[text] = states[mask].cpu()
        return hidden_states

    def create_collator(self, cached_texts: Sequence[str] = ()) -> TextCollator:
        """Return a collator. If the encoder is frozen, precompute the hidden states of `cached_texts`."""
        is_frozen = not any(parameter.requires_grad for parameter in self.parameters())
        uses_cache = is_frozen and 0 < len(set(cached_texts)) <= MAX_CACHED_TEXTS
        return TextCollator(self.tokenizer, self.encode_texts(cached_texts) if uses_cache else None)
