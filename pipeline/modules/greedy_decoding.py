"""Greedy decoding of one packed row's prompts. N active sequences, K cached tokens, V vocabulary size."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ..data.batching.packing import PackedSequences


class DecodingStep(NamedTuple):
    """The token that each active sequence appends to the row."""

    input_ids: Tensor  # (N,)
    text_indices: Tensor  # (N,) the prompt of each sequence
    position_ids: Tensor  # (N,)
    attention_mask: Tensor  # (N, K + N)


def decode_greedily(
    sequences: PackedSequences,
    logits: Tensor,
    compute_next_logits: Callable[[DecodingStep], Tensor],
    eos_token_ids: Sequence[int],
    max_new_tokens: int,
    sequence_count: int = 1,
    vocabulary: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Decode from each of the `sequence_count` most probable first tokens of each prompt.

    Args:
        logits: (prompts, V), of the first token.
        compute_next_logits: Extends the caller's KV cache by a step, and returns logits (N, V).
        vocabulary: The token id of each logit, if the logits are restricted.

    Returns:
        The EOS-padded token ids (prompts × sequence_count, max_new_tokens), and their probabilities.
    """
    last_position_ids = sequences.position_ids[0, sequences.output_positions]
    prompt_masks = sequences.get_attention_mask()[0, 0, sequences.output_positions]
    active_indices = torch.arange(sequences.text_count * sequence_count, device=logits.device)
    output_ids = active_indices.new_full((len(active_indices), max_new_tokens), eos_token_ids[0])
    log_probs = torch.zeros(len(active_indices), device=logits.device)
    cached_indices = active_indices[:0]  # the sequence of each generated token in the KV cache
    for step in range(max_new_tokens):
        top_log_probs, tokens = (
            x.flatten() for x in logits.log_softmax(-1).topk(1 if step else sequence_count)
        )
        tokens = tokens if vocabulary is None else vocabulary[tokens]
        output_ids[active_indices, step] = tokens
        log_probs[active_indices] += top_log_probs
        is_active = ~torch.isin(tokens, tokens.new_tensor(eos_token_ids))
        active_indices, tokens = active_indices[is_active], tokens[is_active]
        if not len(active_indices) or step + 1 == max_new_tokens:
            break
        prompt_indices = active_indices // sequence_count
        cached_indices = torch.cat([cached_indices, active_indices])
        mask = torch.cat([prompt_masks[prompt_indices], cached_indices == active_indices[:, None]], dim=1)
        position_ids = last_position_ids[prompt_indices] + step + 1
        logits = compute_next_logits(DecodingStep(tokens, prompt_indices, position_ids, mask))
    return output_ids, log_probs.exp()
