"""Collator inputs (samples, which hold text) and model inputs (batches, which hold only tensors).

B questions, I distinct images, S image size, P image tokens, T text tokens, C channels.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple, Self

import polars as pl
import torch
from torch import Tensor

from ..facts import Fact, read_facts

IGNORE_INDEX = -100  # the label that `cross_entropy` ignores


class Padding(NamedTuple):
    axis: int  # 0 for a number of elements, 1 for a sequence length
    value: int


def padded_field(axis: int, value: int = 0, **options: Any) -> Any:
    """Declare tensors whose `axis` varies between batches, and can be padded with `value` without effect."""
    return field(metadata={"padding": Padding(axis, value)}, **options)


@dataclass(frozen=True, kw_only=True)
class TensorBatch:
    """A dataclass of tensors, which may be nested in other batches, dicts and lists."""

    def to(self, device: torch.device) -> Self:
        return map_tensors(self, lambda tensor, _: tensor.to(device, non_blocking=True))

    def pin_memory(self) -> Self:
        return map_tensors(self, lambda tensor, _: tensor.pin_memory())


def map_tensors(
    value: Any, function: Callable[[Tensor, Padding | None], Tensor], padding: Padding | None = None
) -> Any:
    """Apply `function` to each tensor in `value`, together with the padding that its field declares."""
    match value:
        case Tensor():
            return function(value, padding)
        case TensorBatch():
            paddings = {
                batch_field.name: batch_field.metadata.get("padding", padding)
                for batch_field in fields(value)
            }
            changes = {name: map_tensors(getattr(value, name), function, paddings[name]) for name in paddings}
            return replace(value, **changes)
        case dict():
            return {key: map_tensors(element, function, padding) for key, element in value.items()}
        case list():
            return [map_tensors(element, function, padding) for element in value]
    return value


@dataclass(frozen=True, kw_only=True)
class ImageBatch(TensorBatch):
    """The input of one image encoder. Exactly one field is set."""

    pixels: Tensor | None = None  # (I, 3, S, S), uint8
    features: Tensor | None = None  # (I, P, C), from a frozen encoder


@dataclass(frozen=True, kw_only=True)
class TextBatch(TensorBatch):
    """The input of a text encoder. Exactly one of `input_ids` and `hidden_states` is set."""

    attention_mask: Tensor = padded_field(1)  # (B, T), false for padding
    input_ids: Tensor | None = padded_field(1, default=None)  # (B, T)
    hidden_states: Tensor | None = padded_field(1, default=None)  # (B, T, C), from a frozen encoder


@dataclass(frozen=True, kw_only=True)
class QuestionBatch(TensorBatch):
    """The fields common to the batches of all VQA models."""

    images: dict[str, ImageBatch] = padded_field(0)  # by image encoder name
    image_indices: Tensor  # (B,) each question's row in `images`
    questions: TextBatch | None  # None for a model without a text encoder


@dataclass(frozen=True)
class QuestionSamples:
    """Questions and their loaded images, before tokenization."""

    images: dict[str, ImageBatch]  # by image encoder name
    image_indices: list[int]
    questions: list[str]
    answers: list[str] = field(default_factory=list)  # set to compute a loss or log-probabilities
    choices: list[Sequence[str]] = field(default_factory=list)  # of each question; empty if it is free-form
    facts: list[list[Fact]] = field(default_factory=list)  # of each question, if the model `uses_facts`

    # Set only in training.
    is_open: list[bool] = field(default_factory=list)
    group_ids: list[tuple[int, int]] = field(default_factory=list)  # the dataset's image and question ids
    open_fraction: float = 1.0  # of the whole optimizer step, which may have several micro-batches
    seed: int | None = None  # for text augmentation, which None disables
    is_compiled: bool = False  # if true, only the `padded_field` axes of the batch may vary


@dataclass(frozen=True)
class TrainingExamples:
    """The text of the training rows, from which a model derives its vocabularies."""

    questions: list[str]
    answers: list[str]  # one spelling for each normalized answer
    answer_types: list[str]
    content_types: list[str | None]
    facts: list[list[Fact]] = field(default_factory=list)

    @classmethod
    def from_rows(cls, rows: pl.DataFrame) -> Self:
        columns = rows.select("question", "answer", "answer_type", "content_type").to_dict(as_series=False)
        questions, answers, answer_types, content_types = columns.values()
        return cls(questions, answers, answer_types, content_types, read_facts(rows))
