"""A classification head over the answers of the training set. B rows, S positions, D hidden size."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..data.answers import normalize_answer
from ..data.batching.batches import IGNORE_INDEX


class AnswerVocabulary:
    """Map answers to class indices, under answer normalization."""

    def __init__(self, answers: Sequence[str]) -> None:
        self.answers = list(answers)
        self.answer_to_index = {normalize_answer(answer): index for index, answer in enumerate(answers)}

    def extend(self, answers: Sequence[str]) -> list[str]:
        """Return the current vocabulary, followed by the out-of-vocabulary `answers` in sorted order."""
        new_answers = {answer for answer in answers if normalize_answer(answer) not in self.answer_to_index}
        return self.answers + sorted(new_answers)

    def encode(self, answers: Sequence[str]) -> Tensor | None:
        """Return each answer's class index (IGNORE_INDEX if unknown), or None if `answers` is empty."""
        indices = [self.answer_to_index.get(normalize_answer(answer), IGNORE_INDEX) for answer in answers]
        return torch.tensor(indices) if indices else None


class AnswerClassifier(nn.Module):
    """Mean pooling and a two-layer MLP. Call `reset_output_layer` to initialize it."""

    def __init__(
        self, hidden_size: int, class_count: int, is_binary: bool = False, label_smoothing: float = 0
    ) -> None:
        super().__init__()
        self.is_binary, self.label_smoothing = is_binary, label_smoothing
        inner_size = 2 * hidden_size
        self.hidden = nn.Sequential(nn.Linear(hidden_size, inner_size), nn.LayerNorm(inner_size), nn.GELU())
        self.weight = nn.Parameter(torch.zeros(class_count, inner_size))
        self.bias = nn.Parameter(torch.zeros(class_count))

    @torch.no_grad()
    def reset_output_layer(self) -> None:
        class_count, inner_size = self.weight.shape
        self.weight.copy_(torch.randn(class_count, inner_size) / math.sqrt(3 * inner_size))
        # With binary cross-entropy, initialize each class to its prior: at 0.5, negatives would dominate.
        self.bias.fill_(-math.log(max(class_count, 1)) if self.is_binary else 0.0)

    def forward(self, hidden_states: Tensor, attention_mask: Tensor) -> Tensor:
        """Return logits (B, classes), from the masked mean of `hidden_states` (B, S, D)."""
        pooled_states = (hidden_states * attention_mask[:, :, None]).sum(1) / attention_mask.sum(
            1, keepdim=True
        )
        return F.linear(self.hidden(pooled_states), self.weight, self.bias).float()

    def compute_loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        if not self.is_binary:
            return F.cross_entropy(logits, labels, label_smoothing=self.label_smoothing)
        targets = torch.zeros_like(logits).scatter(1, labels[:, None], 1)
        return F.binary_cross_entropy_with_logits(logits, targets, reduction="sum") / len(logits)

    def compute_probabilities(self, logits: Tensor) -> Tensor:
        return logits.sigmoid() if self.is_binary else logits.softmax(1)
