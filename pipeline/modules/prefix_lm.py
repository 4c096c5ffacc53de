"""A causal language model that scores and generates text after a prefix (MMCAP, equations 6 to 8)."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import AutoModelForCausalLM, DynamicCache

from ..data.batching.packing import NO_TEXT, PackedSequences
from .backbone_config import BackboneConfig
from .backbones import BackboneLoader
from .block_attention import enable_block_attention
from .greedy_decoding import DecodingStep, decode_greedily
from .lm_head import LMHead


class PrefixLM(nn.Module):
    """A prefix-conditioned language model. `forward` and `generate` share these arguments:

    prefixes: The vectors of all prefixes, concatenated to (vectors, prefix_size).
    sequences: The texts, and their layout together with the prefixes.
    vocabulary: Sorted token ids that the softmax is restricted to.
    film: (texts, 2 × hidden size), a scale and a shift for the token embeddings of each text.
    """

    def __init__(self, config: BackboneConfig, prefix_size: int, backbones: BackboneLoader) -> None:
        super().__init__()
        self.network = backbones.load_network("language_model", config, AutoModelForCausalLM)
        enable_block_attention(self.network)
        self.tokenizer = backbones.load_tokenizer("language_model", config)
        self.head = LMHead(self.network.get_output_embeddings())
        self.hidden_size: int = self.network.config.hidden_size
        self.project = nn.Linear(prefix_size, self.hidden_size)
        nn.init.normal_(self.project.weight, std=0.1 / math.sqrt(prefix_size))  # a token embedding's scale

    def forward(
        self,
        prefixes: Tensor,
        sequences: PackedSequences,
        vocabulary: Tensor | None = None,
        film: Tensor | None = None,
        label_smoothing: float = 0,
    ) -> Tensor:
        """Return −log p(target | prefix, prompt) for each text."""
        assert sequences.labels is not None
        hidden_states = self._compute_output_states(prefixes, sequences, film)
        losses = self.head.compute_losses(hidden_states, sequences.labels, vocabulary, label_smoothing)
        return sequences.sum_by_text(losses)

    @torch.no_grad()
    def generate(
        self,
        prefixes: Tensor,
        sequences: PackedSequences,
        max_new_tokens: int,
        sequence_count: int = 1,
        vocabulary: Tensor | None = None,
        film: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Return the result of `decode_greedily`."""
        cache = DynamicCache()

        def compute_next_logits(step: DecodingStep) -> Tensor:
            hidden_states = self.network.base_model(
                inputs_embeds=self.embed_tokens(step.input_ids, step.text_indices, film)[None],
                position_ids=step.position_ids[None],
                attention_mask=step.attention_mask[None, None],
                cache=cache,
                use_cache=True,
            ).last_hidden_state[0]
            return self.head.compute_logits(hidden_states, vocabulary)

        hidden_states = self._compute_output_states(prefixes, sequences, film, cache)
        logits = self.head.compute_logits(hidden_states, vocabulary)
        eos_token_ids = [self.tokenizer.eos_token_id]
        return decode_greedily(
            sequences, logits, compute_next_logits, eos_token_ids, max_new_tokens, sequence_count, vocabulary
        )

    def embed_tokens(self, input_ids: Tensor, text_indices: Tensor, film: Tensor | None) -> Tensor:
        embeddings = self.network.get_input_embeddings()(input_ids)
        if film is None:
            return embeddings
        scale, shift = F.embedding(text_indices, film).chunk(2, dim=-1)
        return embeddings * scale + shift

    def _compute_output_states(
        self, prefixes: Tensor, sequences: PackedSequences, film: Tensor | None, cache: Any = None
    ) -> Tensor:
        """Return the last hidden states at `sequences.output_positions`."""
        embeddings = torch.where(
            (sequences.text_indices == NO_TEXT)[:, :, None],
            F.embedding(sequences.vector_indices, self.project(prefixes)),
            self.embed_tokens(sequences.input_ids, sequences.text_indices.clamp(min=0), film),
        )
        # Block sizes depend on the data, and on a GPU one large kernel is faster than many small ones.
        uses_blocks = embeddings.device.type == "cpu" and not torch.compiler.is_compiling()
        hidden_states = self.network.base_model(
            inputs_embeds=embeddings,
            position_ids=sequences.position_ids,
            attention_mask=sequences.get_attention_mask(),
            block_masks=sequences.get_block_masks() if uses_blocks else None,
            cache=cache,
            use_cache=cache is not None,
        ).last_hidden_state
        return hidden_states.flatten(0, 1).index_select(0, sequences.output_positions)
