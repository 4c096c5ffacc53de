"""Build KG-CMI's batches. B questions, O questions in a group, L answer tokens."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ...data.batching.batches import IGNORE_INDEX, QuestionSamples, TensorBatch, padded_field
from ...data.batching.collators import TextCollator
from ..classification import ClassificationBatch, ClassificationCollator

MAX_ANSWER_TOKENS = 64
SHORT_ANSWER_TOKENS = 5


@dataclass(frozen=True, kw_only=True)
class DecoderTargets(TensorBatch):
    """The answers of a group of questions. A closed question has no answer tokens."""

    question_indices: Tensor  # (O,) rows of the batch
    input_ids: Tensor = padded_field(1)  # (O, L) the answers, shifted right
    labels: Tensor = padded_field(1, IGNORE_INDEX)  # (O, L)


@dataclass(frozen=True, kw_only=True)
class KGCMIBatch(ClassificationBatch):
    group_ids: Tensor  # (B, 2) image and question ids; rows that share one are not negatives
    decoder_targets: list[DecoderTargets]
    open_count: Tensor  # the step's number of open questions, divided by its number of micro-batches
    negatives: list[dict[str, Tensor]] = field(default_factory=list)  # set by `Trainer.attach_negatives`


class KGCMICollator(ClassificationCollator):
    def __init__(
        self, text_collator: TextCollator, answers: list[str], decoder_tokenizer: Any, decoder_start_id: int
    ) -> None:
        """`decoder_tokenizer` is None for a model without the auxiliary head."""
        super().__init__(text_collator, answers)
        self.decoder_tokenizer, self.decoder_start_id = decoder_tokenizer, decoder_start_id

    def __call__(self, samples: QuestionSamples) -> KGCMIBatch:
        return KGCMIBatch(
            **self.collate_common_fields(samples),
            group_ids=torch.tensor(samples.group_ids),
            decoder_targets=self.collate_decoder_targets(samples),
            open_count=torch.tensor(samples.open_fraction * len(samples.questions) or 1.0),
        )

    def collate_decoder_targets(self, samples: QuestionSamples) -> list[DecoderTargets]:
        """Group the open answers by length, since padding to the maximum would triple the decoder's cost.

        A compiled step cannot have a variable number of groups, so it gets one group of all questions.
        """
        if not samples.is_open or self.decoder_tokenizer is None:
            return []
        token_ids = tokenize_answers(self.decoder_tokenizer, samples.answers)
        groups: tuple[dict[int, list[int]], ...] = ({}, {})
        for index, (ids, is_open) in enumerate(zip(token_ids, samples.is_open, strict=True)):
            if samples.is_compiled:
                groups[0][index] = ids if is_open else [IGNORE_INDEX]
            elif is_open:
                groups[len(ids) > SHORT_ANSWER_TOKENS][index] = ids
        return [self._collate_group(group) for group in groups if group]

    def _collate_group(self, answers: dict[int, list[int]]) -> DecoderTargets:
        rows = list(map(torch.tensor, answers.values()))
        labels = pad_sequence(rows, batch_first=True, padding_value=IGNORE_INDEX)
        return DecoderTargets(
            question_indices=torch.tensor(list(answers)),
            input_ids=F.pad(labels[:, :-1].clamp(min=0), (1, 0), value=self.decoder_start_id),
            labels=labels,
        )


def tokenize_answers(tokenizer: Any, answers: Sequence[str]) -> list[list[int]]:
    return [ids[:MAX_ANSWER_TOKENS] for ids in tokenizer(list(answers))["input_ids"]]
