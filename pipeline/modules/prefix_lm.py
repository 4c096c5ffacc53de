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
        assert sequences.labels is not None and sequences.label_text_indices is not None
        hidden_states = self._compute_output_states(prefixes, sequences, film)
        losses = self.head.compute_losses(hidden_states, sequences.labels, vocabulary, label_smoothing)
        return losses.new_zeros(sequences.text_count).index_add(0, sequences.label_text_indices, losses)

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
        """Decode greedily from each of the `sequence_count` most probable first tokens of each prompt.

        Return the EOS-padded token ids (prompts × sequence_count, max_new_tokens) and their probabilities.
        """
        cache, eos_token_id = DynamicCache(), self.tokenizer.eos_token_id
        hidden_states = self._compute_output_states(prefixes, sequences, film, cache)
        last_position_ids = sequences.position_ids[0, sequences.output_positions]
        prompt_masks = sequences.get_attention_mask()[0, 0, sequences.output_positions]

        active_indices = torch.arange(sequences.text_count * sequence_count, device=prefixes.device)
        output_ids = active_indices.new_full((len(active_indices), max_new_tokens), eos_token_id)
        log_probs = torch.zeros(len(active_indices), device=prefixes.device)
        cached_indices = active_indices[:0]  # the sequence of each generated token in the KV cache
        for step in range(max_new_tokens):
            next_log_probs = self.head.compute_logits(hidden_states, vocabulary).log_softmax(-1)
            top_log_probs, tokens = (x.flatten() for x in next_log_probs.topk(1 if step else sequence_count))
            tokens = tokens if vocabulary is None else vocabulary[tokens]
            output_ids[active_indices, step] = tokens
            log_probs[active_indices] += top_log_probs
            active_indices, tokens = active_indices[tokens != eos_token_id], tokens[tokens != eos_token_id]
            if not len(active_indices):
                break
            # Each active sequence appends one token to the single packed row.
            prompt_indices = active_indices // sequence_count
            cached_indices = torch.cat([cached_indices, active_indices])
            mask = torch.cat([prompt_masks[prompt_indices], cached_indices == active_indices[:, None]], dim=1)
            hidden_states = self.network.base_model(
                inputs_embeds=self.embed_tokens(tokens, prompt_indices, film)[None],
                position_ids=last_position_ids[prompt_indices][None] + step + 1,
                attention_mask=mask[None, None],
                cache=cache,
                use_cache=True,
            ).last_hidden_state[0]
        return output_ids, log_probs.exp()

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
