"""The baseline of training and prediction: kgvqa's modules without their optimizations.

Sequences are padded instead of packed, logits are computed at every position, the EGAT runs on the whole
graph, and each question has its own copy of its image.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any
from unittest.mock import patch

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from pipeline.data.batching.batches import IGNORE_INDEX, ImageBatch, QuestionSamples
from pipeline.data.batching.packing import TokenIds
from pipeline.data.batching.subgraphs import Subgraph, SubgraphSampler
from pipeline.models.concept_alignment import collator as caption_collator
from pipeline.models.mmcap import collator as mmcap_collator
from pipeline.models.vlm.collator import VLMCollator
from pipeline.modules import mamba
from pipeline.modules.prefix_lm import PrefixLM
from pipeline.modules.selective_scan.reference import reference_scan

_collate_vlm = VLMCollator.__call__
_sample_subgraph = SubgraphSampler.__call__


@dataclass(frozen=True)
class UnpackedSequences:
    """The arguments of `pack_for_scoring` or `pack_for_generation`."""

    prefix_lengths: Sequence[int]
    prefix_indices: Sequence[int]
    prompts: Sequence[TokenIds]
    targets: Sequence[TokenIds] = ()
    row_count: int = 0  # unused, like `text_count`
    text_count: int = 0


@contextmanager
def disable_optimizations() -> Iterator[None]:
    """Patch in the naive implementations. A batch must be both collated and used inside the context."""
    with (
        patch.object(caption_collator, "pack_for_scoring", UnpackedSequences),
        patch.multiple(
            mmcap_collator, pack_for_scoring=UnpackedSequences, pack_for_generation=UnpackedSequences
        ),
        patch.multiple(PrefixLM, forward=_compute_padded_losses, generate=_generate_padded),
        patch.object(
            VLMCollator, "__call__", lambda self, samples: _collate_vlm(self, duplicate_images(samples))
        ),
        patch.object(SubgraphSampler, "__call__", _select_full_graph),
        # The reference loop is faster than transformers' own fallback.
        patch.object(mamba, "selective_scan", lambda *inputs: reference_scan(*(x.float() for x in inputs))),
    ):
        yield


def duplicate_images(samples: QuestionSamples) -> QuestionSamples:
    """Return `samples` with a separate image for each question."""
    indices = samples.image_indices
    images = {
        name: ImageBatch(**{key: value[indices] for key, value in vars(batch).items() if value is not None})
        for name, batch in samples.images.items()
    }
    return replace(samples, images=images, image_indices=list(range(len(indices))))


def _select_full_graph(sampler: SubgraphSampler, nodes: Tensor) -> Subgraph:
    all_nodes = torch.arange(len(sampler.edge_offsets) - 1)
    return replace(_sample_subgraph(sampler, all_nodes), output_indices=nodes)


def _pad_inputs(
    model: PrefixLM,
    prefixes: Tensor,
    sequences: UnpackedSequences,
    texts: Sequence[TokenIds],
    film_parameters: Tensor | None,
    padding_side: str,
) -> dict[str, Tensor]:
    """Return `inputs_embeds` and `attention_mask`, with one row for each of `texts`."""
    device, distinct_prefixes = prefixes.device, prefixes.split(list(sequences.prefix_lengths))
    text_prefixes = [distinct_prefixes[index] for index in sequences.prefix_indices]
    prefix_embeddings = model.project(torch.cat(text_prefixes)).split(list(map(len, text_prefixes)))
    tokens = [(token, index) for index, text in enumerate(texts) for token in text]
    input_ids, text_indices = torch.tensor(tokens, device=device).T
    token_embeddings = model.embed_tokens(input_ids, text_indices, film_parameters).split(
        list(map(len, texts))
    )
    rows = [torch.cat(pair) for pair in zip(prefix_embeddings, token_embeddings, strict=True)]
    masks = [torch.ones(len(row), dtype=torch.long, device=device) for row in rows]
    return {
        name: pad_sequence(tensors, batch_first=True, padding_side=padding_side)
        for name, tensors in (("inputs_embeds", rows), ("attention_mask", masks))
    }


def _compute_padded_losses(
    model: PrefixLM,
    prefixes: Tensor,
    sequences: UnpackedSequences,
    vocabulary: Tensor | None = None,
    film_parameters: Tensor | None = None,
    label_smoothing: float = 0,
) -> Tensor:
    texts, label_rows = [], []
    for index, prompt, target in zip(
        sequences.prefix_indices, sequences.prompts, sequences.targets, strict=True
    ):
        texts.append(prompt + target[:-1])
        ignored_count = sequences.prefix_lengths[index] + len(prompt) - 1
        label_rows.append(torch.tensor([IGNORE_INDEX] * ignored_count + target))
    inputs = _pad_inputs(model, prefixes, sequences, texts, film_parameters, "right")
    labels = pad_sequence(label_rows, batch_first=True, padding_value=IGNORE_INDEX).to(prefixes.device)
    weight = model.network.get_output_embeddings().weight
    if vocabulary is not None:  # restricting the vocabulary changes the loss, so the baseline must match
        weight = weight[vocabulary]
        labels = torch.searchsorted(vocabulary, labels).where(labels != IGNORE_INDEX, IGNORE_INDEX)
    logits = F.linear(model.network.base_model(**inputs, use_cache=False).last_hidden_state, weight)
    losses = F.cross_entropy(
        logits.float().flatten(0, 1), labels.flatten(), reduction="none", label_smoothing=label_smoothing
    )
    return losses.view_as(labels).sum(1)


def _generate_padded(
    model: PrefixLM,
    prefixes: Tensor,
    sequences: UnpackedSequences,
    max_new_tokens: int,
    sequence_count: int = 1,
    vocabulary: Tensor | None = None,
    film_parameters: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Decode with transformers' `generate`, in a separate row for each output sequence."""
    device, eos_token_id = prefixes.device, model.tokenizer.eos_token_id
    prompt_indices = torch.arange(len(sequences.prompts), device=device).repeat_interleave(sequence_count)
    prompt_inputs = _pad_inputs(model, prefixes, sequences, sequences.prompts, film_parameters, "left")
    inputs = {name: tensor[prompt_indices] for name, tensor in prompt_inputs.items()}
    is_excluded = torch.zeros(model.network.config.vocab_size, dtype=torch.bool, device=device)
    if vocabulary is not None:
        is_excluded = (~is_excluded).index_fill(0, vocabulary, False)
    step_log_probs: list[Tensor] = []

    def embed_new_tokens(_: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        if kwargs.get("inputs_embeds") is None:
            embeddings = model.embed_tokens(kwargs.pop("input_ids")[:, -1], prompt_indices, film_parameters)
            kwargs["inputs_embeds"] = embeddings[:, None]
        return args, kwargs

    def process_logits(generated_ids: Tensor, logits: Tensor) -> Tensor:
        log_probs = logits.masked_fill(is_excluded, -torch.inf).log_softmax(1)
        step_log_probs.append(log_probs)
        if generated_ids.shape[1]:
            return log_probs
        first_tokens = log_probs[::sequence_count].topk(sequence_count).indices.flatten()
        return F.one_hot(first_tokens, len(is_excluded)).log()

    with model.network.register_forward_pre_hook(embed_new_tokens, with_kwargs=True):
        output_ids = model.network.generate(
            **inputs,
            max_new_tokens=max_new_tokens,
            do_sample=False,
            pad_token_id=eos_token_id,
            logits_processor=[process_logits],
        )
    token_log_probs = torch.cat(
        [log_probs.gather(1, output_ids[:, [step]]) for step, log_probs in enumerate(step_log_probs)], dim=1
    )
    padding_mask = F.pad((output_ids == eos_token_id).cumsum(1), (1, -1)) > 0
    return output_ids, token_log_probs.masked_fill(padding_mask, 0).sum(1).exp()
