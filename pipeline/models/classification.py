"""The base class of the VQA models that classify over the training set's answer vocabulary."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import torch.nn.functional as F
from torch import Tensor

from ..data.batching.batches import IGNORE_INDEX, QuestionBatch, QuestionSamples, TrainingExamples
from ..data.batching.collators import QuestionCollator, TextCollator
from ..modules.answer_classifier import AnswerClassifier, AnswerVocabulary
from ..modules.backbones import BackboneLoader
from .base import Candidate, VQAModel


@dataclass(frozen=True, kw_only=True)
class ClassificationBatch(QuestionBatch):
    labels: Tensor | None = None  # (B,) class indices


class ClassificationCollator(QuestionCollator):
    def __init__(self, text_collator: TextCollator, answers: list[str]) -> None:
        super().__init__(text_collator)
        self.vocabulary = AnswerVocabulary(answers)

    def collate_common_fields(self, samples: QuestionSamples) -> dict[str, Any]:
        return super().collate_common_fields(samples) | {"labels": self.vocabulary.encode(samples.answers)}

    def __call__(self, samples: QuestionSamples) -> ClassificationBatch:
        return ClassificationBatch(**self.collate_common_fields(samples))


class VQAClassifier(VQAModel):
    """A subclass has a `classifier`, and its config lists the classes in `answers`."""

    RESIZED_TENSORS = ("classifier.weight", "classifier.bias")
    classifier: AnswerClassifier

    @abstractmethod
    def compute_logits(self, batch: Any) -> Tensor:
        """Return the logits (B, classes)."""

    @classmethod
    def extend_config(cls, config: Any, examples: TrainingExamples, backbones: BackboneLoader) -> Any:
        return config.model_copy(
            update={"answers": AnswerVocabulary(config.answers).extend(examples.answers)}
        )

    def predict_top_k(self, batch: Any, k: int) -> list[list[Candidate]]:
        logits, answers = self.compute_logits(batch), self.config.answers
        indices = logits.topk(min(k, len(answers))).indices
        probabilities = self.classifier.compute_probabilities(logits).gather(1, indices)
        return [
            [Candidate(answers[index], probability) for index, probability in zip(*row, strict=True)]
            for row in zip(indices.tolist(), probabilities.tolist(), strict=True)
        ]

    def compute_answer_log_probs(self, batch: Any) -> Tensor:
        """Return each answer's log-probability, or −inf for an answer that is not a class."""
        losses = F.cross_entropy(self.compute_logits(batch), batch.labels, reduction="none")
        return -losses.masked_fill(batch.labels == IGNORE_INDEX, math.inf)
