"""Convert images and text to tensors. Collators run on the CPU, in DataLoader workers if there are any."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ...errors import InputError
from ..images.image_cache import ImageCache
from ..images.transforms import augment_pixels
from .batches import ImageBatch, QuestionBatch, QuestionSamples, TextBatch

MAX_QUESTION_TOKENS = 256


def collate_images(array: np.ndarray, augmentation_rng: np.random.Generator | None = None) -> ImageBatch:
    """Convert `ImageCache` rows to a batch. `augmentation_rng` augments pixels, but not features."""
    tensor = torch.from_numpy(array)
    if tensor.is_floating_point():
        return ImageBatch(features=tensor)
    return ImageBatch(pixels=augment_pixels(tensor, augmentation_rng) if augmentation_rng else tensor)


def load_question_samples(
    caches: Mapping[str, ImageCache],
    image_keys: Sequence[str],
    questions: Sequence[str],
    view_offset: int | None = None,
    augmentation_rng: np.random.Generator | None = None,
) -> QuestionSamples:
    """Read each distinct image in `image_keys` once from the cache of each image encoder."""
    key_to_index = {key: index for index, key in enumerate(dict.fromkeys(image_keys))}
    images = {
        name: collate_images(cache.read(list(key_to_index), view_offset), augmentation_rng)
        for name, cache in caches.items()
    }
    return QuestionSamples(images, [key_to_index[key] for key in image_keys], list(questions))


class TextCollator:
    """Tokenize and pad texts, or look up their precomputed `hidden_states` (T, C)."""

    def __init__(self, tokenizer: Any, hidden_states: Mapping[str, Tensor] | None = None) -> None:
        self.tokenizer, hidden_states = tokenizer, hidden_states or {}
        # One concatenated tensor, because a worker receives each tensor through its own file descriptor.
        self.cached_states = torch.cat(list(hidden_states.values()) or [torch.empty(0)])
        offsets = pairwise(accumulate(map(len, hidden_states.values()), initial=0))
        self.cached_slices = {text: slice(*span) for text, span in zip(hidden_states, offsets, strict=True)}

    def __call__(self, texts: Sequence[str]) -> TextBatch:
        if all(text in self.cached_slices for text in texts):
            states = [self.cached_states[self.cached_slices[text]] for text in texts]
            lengths = torch.tensor(list(map(len, states)))
            return TextBatch(
                hidden_states=pad_sequence(states, batch_first=True),
                attention_mask=torch.arange(int(lengths.max())) < lengths[:, None],
            )
        encoding = self.tokenizer(list(texts), padding=True, padding_side="right", return_tensors="pt")
        return TextBatch(input_ids=encoding["input_ids"], attention_mask=encoding["attention_mask"].bool())


class QuestionCollator(ABC):
    """The base class of each VQA model's collator.

    Args:
        text_collator: The collator of the model's text encoder, if it has one.
        other_tokenizers: Any other tokenizer that is applied to questions.
    """

    def __init__(self, text_collator: TextCollator | None, other_tokenizers: Sequence[Any] = ()) -> None:
        self.text_collator = text_collator
        self.tokenizers = [*other_tokenizers, *([text_collator.tokenizer] if text_collator else [])]

    @abstractmethod
    def __call__(self, samples: QuestionSamples) -> QuestionBatch:
        """Build the model's batch, with labels if `samples.answers` is set."""

    def collate_common_fields(self, samples: QuestionSamples) -> dict[str, Any]:
        """Return the fields of `QuestionBatch`, as keyword arguments."""
        return {
            "images": samples.images,
            "image_indices": torch.tensor(samples.image_indices),
            "questions": self.text_collator(samples.questions) if self.text_collator else None,
        }

    def validate_questions(self, questions: Sequence[str], labels: Sequence[str]) -> None:
        """Raise InputError for an empty or overlong question. `labels` identify them in the message."""
        encodings = (tokenizer(list(questions))["input_ids"] for tokenizer in self.tokenizers)
        for label, question, *input_ids in zip(labels, questions, *encodings, strict=True):
            if not question.strip():
                raise InputError(f"{label} is empty. Write a question about the image.")
            if (token_count := max(map(len, input_ids), default=0)) > MAX_QUESTION_TOKENS:
                raise InputError(
                    f"{label} has {token_count:,} tokens, and the limit is {MAX_QUESTION_TOKENS}. Shorten it."
                )
