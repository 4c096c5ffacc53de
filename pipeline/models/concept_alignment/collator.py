"""Build the stage-one model's batches. B captions, K concepts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import torch
from torch import Tensor

from ...data.batching.batches import ImageBatch, TensorBatch, padded_field
from ...data.batching.packing import PackedSequences, pack_for_scoring, tokenize_targets
from ...data.batching.subgraphs import Subgraph, SubgraphSampler
from .config import AlignmentModelConfig

CAPTIONS_PER_ROW = 4


@dataclass(frozen=True, kw_only=True)
class CaptionBatch(TensorBatch):
    images: ImageBatch  # one for each caption
    subgraph: Subgraph  # for the C concepts of all captions, concatenated
    concept_mask: Tensor = padded_field(1)  # (B, K), false for padding
    concept_indices: Tensor = padded_field(1)  # (B, K) into the C concepts
    concept_rows: Tensor = padded_field(0)  # (C,) with `concept_columns`, the true entries of `concept_mask`
    concept_columns: Tensor = padded_field(0)  # (C,)
    sequences: PackedSequences  # each caption after its vision prefix, then after any knowledge prefix


@dataclass(frozen=True)
class CaptionCollator:
    config: AlignmentModelConfig
    tokenizer: Any
    sampler: SubgraphSampler

    def __call__(
        self, images: ImageBatch, captions: Sequence[str], concepts: Sequence[list[int]]
    ) -> CaptionBatch:
        """Collate `captions`. `concepts` lists the graph nodes that each one mentions."""
        max_concepts = self.config.caption_concepts if self.config.knowledge else 0
        concepts = [nodes[:max_concepts] for nodes in concepts]
        counts = list(map(len, concepts))
        concept_mask = torch.arange(max(counts)) < torch.tensor(counts)[:, None]

        targets = tokenize_targets(self.tokenizer, captions, self.config.caption_tokens)
        prefix_lengths = [self.config.adapter.tokens] * len(targets) + [
            concept_count for concept_count in counts if concept_count
        ]
        targets += [target for target, concept_count in zip(targets, counts, strict=True) if concept_count]
        prompts = [[self.tokenizer.eos_token_id]] * len(targets)
        row_count = math.ceil(len(captions) / CAPTIONS_PER_ROW)
        sequences = pack_for_scoring(prefix_lengths, range(len(targets)), prompts, targets, row_count)
        concept_rows, concept_columns = concept_mask.nonzero().T.contiguous()
        return CaptionBatch(
            images=images,
            subgraph=self.sampler(torch.tensor([*chain(*concepts)], dtype=torch.long)),
            concept_mask=concept_mask,
            concept_indices=(concept_mask.flatten().cumsum(0) - 1).view_as(concept_mask) * concept_mask,
            concept_rows=concept_rows,
            concept_columns=concept_columns,
            sequences=replace(sequences, text_count=2 * len(captions)),  # constant, unlike the actual count
        )
