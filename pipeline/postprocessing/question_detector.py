"""Detect a question about something that training never mentions. This module does not import torch.

The training words are kept in a Bloom filter with one hash function. It lists no word, and matches 1% of all
other words, so it cannot confirm that a guessed name was in the training data.
"""

import zlib
from collections.abc import Iterable

from ..graph_answers.text import reduce_word
from ..knowledge import is_in_class, normalize_name
from .config import QuestionDetectorState

BUCKETS_PER_WORD = 100
# These say that a question is about the image, and not what it asks.
PRESENTATION_STEMS = frozenset(
    map(
        reduce_word,
        """
        appear contain demonstrate depict detect display evidence exist film image include indicate locate
        observe photo picture present reveal scan see seen shown sign visible visualize here kind type
        """.split(),  # noqa: SIM905
    )
)


def list_content_words(text: str) -> list[str]:
    return [
        word
        for word in normalize_name(text).split()
        if not is_in_class(word, "function", "filler", "person")
        and reduce_word(word) not in PRESENTATION_STEMS
    ]


def hash_word(word: str, bucket_count: int) -> int:
    return zlib.crc32(reduce_word(word).encode()) % bucket_count


def fit_question_detector(texts: Iterable[str]) -> QuestionDetectorState:
    """Return the filter of the words in `texts`, which are the training questions and answers."""
    words = {word for text in set(texts) for word in list_content_words(text)}
    bucket_count = BUCKETS_PER_WORD * len(words) + 1
    buckets = {hash_word(word, bucket_count) for word in words}
    return QuestionDetectorState(bucket_count=bucket_count, buckets=sorted(buckets))


def list_unfamiliar_words(state: QuestionDetectorState, question: str) -> list[str]:
    """Return the distinct content words of `question` that training lacks."""
    return [
        word
        for word in dict.fromkeys(list_content_words(question))
        if hash_word(word, state.bucket_count) not in state.buckets
    ]
