"""Build MMCAP's batches, with the type-conditional prompt (section 3.3.1 and table 4)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import torch
from torch import Tensor

from ...data.batching.batches import QuestionBatch, QuestionSamples
from ...data.batching.collators import QuestionCollator, TextCollator
from ...data.batching.packing import (
    PackedSequences,
    TokenIds,
    pack_for_generation,
    pack_for_scoring,
    tokenize_targets,
    tokenize_texts,
)
from ...modules.type_classifier import TypeClassifier
from .config import MMCAPModelConfig

QUESTIONS_PER_COMPILED_ROW = 8
QUESTIONS_PER_EAGER_ROW = 32  # a single row has no padding, and a CPU skips its masked blocks


@dataclass(frozen=True, kw_only=True)
class MMCAPBatch(QuestionBatch):
    sequences: PackedSequences  # each prompt after its image's vision prefix, then any answer
    vocabulary: Tensor | None  # sorted token ids, if `answer_vocabulary` is true


class MMCAPCollator(QuestionCollator):
    def __init__(
        self,
        config: MMCAPModelConfig,
        tokenizer: Any,
        type_classifiers: Sequence[TypeClassifier],
        text_collator: TextCollator | None,
    ) -> None:
        super().__init__(text_collator, [tokenizer])
        self.config, self.tokenizer, self.type_classifiers = config, tokenizer, type_classifiers

    def __call__(self, samples: QuestionSamples) -> MMCAPBatch:
        questions, config = samples.questions, self.config
        if config.word_dropout and samples.seed is not None:
            generator = torch.Generator().manual_seed(samples.seed)
            questions = [drop_words(question, config.word_dropout, generator) for question in questions]
        prompts = tokenize_texts(self.tokenizer, self.format_prompts(questions))
        prefix_lengths = [config.stage_one.adapter.tokens] * (max(samples.image_indices) + 1)
        if samples.answers:
            targets = tokenize_answers(self.tokenizer, samples.answers, config.answer_tokens)
            row_size = QUESTIONS_PER_COMPILED_ROW if samples.is_compiled else QUESTIONS_PER_EAGER_ROW
            row_count = math.ceil(len(questions) / row_size)
            sequences = pack_for_scoring(prefix_lengths, samples.image_indices, prompts, targets, row_count)
        else:
            targets, sequences = [], pack_for_generation(prefix_lengths, samples.image_indices, prompts)
        # A generated answer can be retokenized into tokens outside the vocabulary.
        vocabulary = (
            torch.tensor(sorted(set(config.vocabulary).union(*targets))) if config.vocabulary else None
        )
        return MMCAPBatch(**self.collate_common_fields(samples), sequences=sequences, vocabulary=vocabulary)

    def format_prompts(self, questions: Sequence[str]) -> list[str]:
        """Return the prompts. The types are predicted from the question, never read from its annotation."""
        format_prompt = format_short_prompt if self.config.short_prompt else format_paper_prompt
        types = (classifier.predict_labels(questions) for classifier in self.type_classifiers)
        return list(map(format_prompt, questions, *types, strict=True))


def tokenize_answers(tokenizer: Any, answers: Sequence[str], max_length: int) -> list[TokenIds]:
    return tokenize_targets(tokenizer, [f" {answer}" for answer in answers], max_length)


def format_paper_prompt(
    question: str, answer_type: str | None = None, content_type: str | None = None
) -> str:
    topic = f" about {content_type}" if content_type else ""
    header = f"{answer_type.capitalize()}-ended question{topic}: " if answer_type else ""
    return f"{header}{question} The answer is:"


def format_short_prompt(
    question: str, answer_type: str | None = None, content_type: str | None = None
) -> str:
    """Format a prompt without the paper's template text, which is a third of all training tokens."""
    return " ".join(filter(None, (answer_type, content_type, question))) + ":"


def drop_words(question: str, probability: float, generator: torch.Generator) -> str:
    """Drop each word of `question` with `probability`, to reduce overfitting on a small training set."""
    words = question.split()
    keep_mask = torch.rand(len(words), generator=generator) >= probability
    return " ".join(compress(words, keep_mask.tolist())) or question
