"""The language model of a vision-language model, run on one packed row.

The row holds each image's prefix once, followed by that image's questions. I images, P image tokens, L row
length, K keys, M outputs, V vocabulary size, D hidden size.
"""

import inspect
from itertools import accumulate, pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import DynamicCache

from ...data.batching.packing import NO_TEXT, PackedSequences
from ...modules.block_attention import enable_block_attention
from ...modules.greedy_decoding import DecodingStep, decode_greedily
from ...modules.lm_head import LMHead
from .template import ChatTemplate


class PackedDecoder(nn.Module):
    """`image_tokens` (I, P, D × levels) are the features of `VisionTower`, without the global token."""

    prefix_ids: Tensor
    prefix_positions: Tensor  # (axes, prefix length); Qwen-VL gives an image token a row and a column

    def __init__(self, network: Any, template: ChatTemplate) -> None:
        super().__init__()
        self.network, self.output_layer = network.get_decoder(), network.get_output_embeddings()
        enable_block_attention(self.network)
        self.head, self.image_span = LMHead(self.output_layer), template.image_span
        self.hidden_size: int = self.network.config.hidden_size
        self.is_image_bidirectional = "token_type_ids" in template.inputs  # as in Gemma 3
        eos_token_ids = network.generation_config.eos_token_id
        eos_token_ids = [eos_token_ids] if isinstance(eos_token_ids, int) else eos_token_ids or []
        self.eos_token_ids = [template.eos_token_id, *eos_token_ids]

        prefix_ids = torch.tensor(template.prefix_ids)
        prefix_ids[self.image_span] = 0  # Gemma 3's image token has no embedding
        positions = torch.arange(len(prefix_ids))[None]
        if get_rope_index := getattr(network.base_model, "get_rope_index", None):
            names = inspect.signature(get_rope_index).parameters.keys() & template.inputs.keys()
            positions = get_rope_index(**{name: template.inputs[name] for name in names})[0][:, 0]
        self.register_buffer("prefix_ids", prefix_ids, persistent=False)
        self.register_buffer("prefix_positions", positions[:, : len(prefix_ids)], persistent=False)

    def forward(self, image_tokens: Tensor, sequences: PackedSequences) -> Tensor:
        """Return −log p(target | image, prompt) for each text."""
        assert sequences.labels is not None
        logits = self.compute_logits(image_tokens, sequences)
        return sequences.sum_by_text(F.cross_entropy(logits, sequences.labels, reduction="none"))

    def compute_logits(self, image_tokens: Tensor, sequences: PackedSequences, cache: Any = None) -> Tensor:
        """Return the logits (M, V) at `sequences.output_positions`."""
        positions, prefix_indices = sequences.position_ids[0], sequences.prefix_indices[0]
        is_image = (positions >= self.image_span.start) & (positions < self.image_span.stop)
        input_ids = torch.where(
            sequences.text_indices[0] == NO_TEXT,
            self.prefix_ids[positions.clamp(max=len(self.prefix_ids) - 1)],
            sequences.input_ids[0],
        )
        embeddings = self.network.get_input_embeddings()(input_ids)
        tokens = image_tokens[prefix_indices[is_image], positions[is_image] - self.image_span.start]
        first_level, *other_levels = tokens.to(embeddings.dtype).split(self.hidden_size, dim=1)
        options: dict[str, Any] = {}
        if other_levels:
            options = {"visual_pos_masks": is_image[None], "deepstack_visual_embeds": other_levels}

        mask = sequences.get_attention_mask()[0, 0]
        if self.is_image_bidirectional:
            mask = mask | ((prefix_indices[:, None] == prefix_indices) & is_image[:, None] & is_image)
        if mask.device.type == "cpu" and not self._get_sliding_window():
            lengths = prefix_indices.unique_consecutive(return_counts=True)[1].tolist()
            spans = pairwise(accumulate(lengths, initial=0))
            options["block_masks"] = [mask[None, None, start:end, start:end] for start, end in spans]
        embeddings = embeddings.masked_scatter(is_image[:, None], first_level)
        hidden_states = self._run_layers(embeddings, positions, positions, mask, cache, **options)
        return self.head.compute_logits(hidden_states[sequences.output_positions])

    @torch.no_grad()
    def generate(
        self, image_tokens: Tensor, sequences: PackedSequences, max_new_tokens: int, sequence_count: int = 1
    ) -> tuple[Tensor, Tensor]:
        """Return the result of `decode_greedily`."""
        cache, key_positions = DynamicCache(), [sequences.position_ids[0]]

        def compute_next_logits(step: DecodingStep) -> Tensor:
            key_positions.append(step.position_ids)
            embeddings = self.network.get_input_embeddings()(step.input_ids)
            return self.head.compute_logits(
                self._run_layers(
                    embeddings, step.position_ids, torch.cat(key_positions), step.attention_mask, cache
                )
            )

        logits = self.compute_logits(image_tokens, sequences, cache)
        return decode_greedily(
            sequences, logits, compute_next_logits, self.eos_token_ids, max_new_tokens, sequence_count
        )

    def _get_sliding_window(self) -> int | None:
        config = self.network.config
        has_window = "sliding_attention" in (getattr(config, "layer_types", None) or ["sliding_attention"])
        return getattr(config, "sliding_window", None) if has_window else None

    def _run_layers(
        self,
        embeddings: Tensor,
        positions: Tensor,
        key_positions: Tensor,
        mask: Tensor,
        cache: Any,
        **options: Any,
    ) -> Tensor:
        """Return the hidden states (L, D). `positions` (L,) count tokens from the start of each prefix."""
        attention_mask: Any = mask[None, None]
        if window := self._get_sliding_window():
            sliding_mask = attention_mask & (positions[:, None] - key_positions < window)
            masks = {"full_attention": attention_mask, "sliding_attention": sliding_mask}
            attention_mask = masks if getattr(self.network.config, "layer_types", None) else sliding_mask
        prefix_offsets = positions.clamp(max=len(self.prefix_ids) - 1)
        text_start = self.prefix_positions.max() + 1 - len(self.prefix_ids)
        position_ids = torch.where(
            positions == prefix_offsets, self.prefix_positions[:, prefix_offsets], positions + text_start
        )
        return self.network(
            inputs_embeds=embeddings[None],
            position_ids=position_ids if len(position_ids) == 1 else position_ids[:, None],
            attention_mask=attention_mask,
            cache=cache,
            use_cache=cache is not None,
            **options,
        ).last_hidden_state[0]
