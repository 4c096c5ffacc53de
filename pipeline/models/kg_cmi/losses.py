"""KG-CMI's two training-only heads. B questions, Q queries, S fused slots, D hidden size."""

import math
from collections.abc import Sequence
from typing import cast

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn
from torch.distributed import _functional_collectives as collectives
from transformers import AutoModelForSeq2SeqLM

from ...data.batching.batches import IGNORE_INDEX
from ...modules.attention import expand_attention_mask
from ...modules.backbones import BackboneLoader
from ...modules.lm_head import LMHead
from .collator import DecoderTargets
from .config import KGCMIModelConfig


class ContrastiveLoss(nn.Module):
    """Cross-modal contrastive learning (equation 4)."""

    def __init__(self, hidden_size: int, embedding_size: int) -> None:
        super().__init__()
        self.project_queries = nn.Linear(hidden_size, embedding_size)
        self.project_text = nn.Linear(hidden_size, embedding_size)
        self.log_temperature = nn.Parameter(torch.tensor([math.log(0.07)]))  # FSDP cannot shard a scalar

    def compute_embeddings(self, queries: Tensor, sentence: Tensor, group_ids: Tensor) -> dict[str, Tensor]:
        """Project and normalize `queries` (B, Q, D) and `sentence` (B, D). Pass `group_ids` through."""
        return {
            "queries": F.normalize(self.project_queries(queries).float(), dim=-1),
            "sentence": F.normalize(self.project_text(sentence).float(), dim=-1),
            "group_ids": group_ids,
        }

    def forward(self, embeddings: dict[str, Tensor], negatives: Sequence[dict[str, Tensor]] = ()) -> Tensor:
        """Compute the loss over the rows of the whole optimizer step.

        Args:
            embeddings: The output of `compute_embeddings` for this micro-batch.
            negatives: The detached embeddings of this process's other micro-batches in the step.
        """
        queries, sentence, group_ids = (
            gather_step_rows(
                embeddings[name], [negative_embeddings[name] for negative_embeddings in negatives]
            )
            for name in ("queries", "sentence", "group_ids")
        )
        logits = (queries @ sentence.T).amax(1).float() / self.log_temperature.exp().clamp(min=0.01)
        is_false_negative = (group_ids[:, None] == group_ids[None]).any(-1).fill_diagonal_(False)
        logits = logits.masked_fill(is_false_negative, -torch.inf)
        targets = torch.arange(len(logits), device=logits.device)
        return (F.cross_entropy(logits, targets) + F.cross_entropy(logits.T, targets)) / 2


def gather_step_rows(rows: Tensor, other_micro_batches: Sequence[Tensor]) -> Tensor:
    """Concatenate the rows of every micro-batch on every process. Only `rows` receives a gradient.

    Every micro-batch computes the same loss, and the trainer averages their gradients. The all-gather's
    backward pass sums over processes, and the factor here does the same for micro-batches.
    """
    if rows.requires_grad:
        rows = rows + len(other_micro_batches) * (rows - rows.detach())
    rows = torch.cat([rows, *other_micro_batches])
    if not dist.is_initialized() or dist.get_world_size() == 1:
        return rows
    return collectives.wait_tensor(
        collectives.all_gather_single(rows, 0, cast(dist.ProcessGroup, dist.group.WORLD))
    )


class AnswerDecoder(nn.Module):
    """The auxiliary head (equation 10): a T5 decoder that generates open answers from the fused slots."""

    vocabulary: Tensor | None

    def __init__(self, config: KGCMIModelConfig, backbones: BackboneLoader) -> None:
        super().__init__()
        role = "answer_decoder"
        self.network = backbones.load_network(
            role, config.answer_decoder, AutoModelForSeq2SeqLM, num_layers=1
        )
        self.network.encoder = None  # the fused slots replace its output
        self.tokenizer = backbones.load_tokenizer(role, config.answer_decoder)
        self.head = LMHead(self.network.lm_head)
        self.project = nn.Linear(config.width, self.network.config.d_model)
        self.mask = nn.Parameter(torch.ones(2 * config.queries, 1))  # M: a learned weight for each slot
        vocabulary = torch.tensor(config.vocabulary) if config.vocabulary else None
        self.register_buffer("vocabulary", vocabulary, persistent=False)

    def forward(self, slots: Tensor, attention_mask: Tensor, targets: DecoderTargets) -> Tensor:
        """Return each target's mean cross-entropy per token, given the batch's `slots` (B, S, D)."""
        config, indices, labels = self.network.config, targets.question_indices, targets.labels
        hidden_states = self.network.decoder(
            input_ids=targets.input_ids,
            encoder_hidden_states=self.project(slots.index_select(0, indices)) * self.mask[: slots.shape[1]],
            encoder_attention_mask=expand_attention_mask(self.network.decoder, attention_mask[indices]),
            use_cache=False,
        ).last_hidden_state
        scale = config.d_model**-0.5 if config.scale_decoder_outputs else 1.0
        losses = self.head.compute_losses(
            scale * hidden_states.flatten(0, 1), labels.flatten(), self.vocabulary
        )
        return losses.view_as(labels).sum(1) / (labels != IGNORE_INDEX).sum(1).clamp(min=1)
