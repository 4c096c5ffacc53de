"""Extract the answer as a span of the question, as in "Is the mass solid or cystic?".

A log-linear model scores each short span, and the empty span, from its tokens and their context. It can
therefore return answers that are not in the training set.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn

from ..data.answers import normalize_answer
from ..modules.hashed_features import HashedFeatures
from ..modules.lbfgs import minimize_loss

BUCKET_COUNT = 1 << 16
L2_PENALTY = 0.3
NO_SPAN = ""


def split_words(question: str) -> list[str]:
    """Split `question` and normalize each word separately, which preserves the "A" in "hepatitis A or B"."""
    return [token for word in question.split() for token in normalize_answer(word).split()]


def iter_spans(word_count: int, max_words: int) -> Iterator[tuple[int, int]]:
    """Yield the empty span, then the (start, end) of every span of up to `max_words` words."""
    yield 0, 0
    for start in range(word_count):
        yield from ((start, end) for end in range(start + 1, min(start + max_words, word_count) + 1))


def list_span_texts(words: list[str], max_words: int) -> list[str]:
    return [normalize_answer(" ".join(words[start:end])) for start, end in iter_spans(len(words), max_words)]


def extract_span_features(words: list[str], start: int, end: int) -> list[str]:
    """Return the span's feature strings. Their hashes index saved weights, so the format must not change."""
    span = words[start:end]
    if not span:
        return ["nothing", f"opens {words[:1]}", *(f"asks {word}" for word in sorted(set(words)))]
    second_previous_word, previous_word = ["^", "^", *words[:start]][-2:]
    next_word, second_next_word = [*words[end:], "$", "$"][:2]
    return [
        *(
            f"{previous_word} _",
            f"_ {next_word}",
            f"{previous_word} _ {next_word}",
            f"{second_previous_word} * _",
            f"_ * {second_next_word}",
        ),
        *(f"={len(span)}", f"{previous_word} ={len(span)}", f"={len(span)} {next_word}"),
        *(f"first {span[0]}", f"last {span[-1]}", *(f"has {word}" for word in span)),
    ]


class SpanBatch:
    """The candidate spans of several questions, concatenated."""

    def __init__(self, questions: Sequence[str], max_words: int, device: torch.device) -> None:
        word_lists = list(map(split_words, questions))
        self.question_count = len(questions)
        self.spans = [
            (index, text)
            for index, words in enumerate(word_lists)
            for text in list_span_texts(words, max_words)
        ]
        self.question_indices = torch.tensor([index for index, _ in self.spans], device=device)
        features = (
            extract_span_features(words, *span)
            for words in word_lists
            for span in iter_spans(len(words), max_words)
        )
        self.features = HashedFeatures(features, BUCKET_COUNT)

    def compute_probabilities(self, weight: Tensor) -> Tensor:
        odds = (self.features @ weight)[:, 0].clamp(-40, 40).exp()
        return odds / self.sum_by_question(odds)[self.question_indices]

    def sum_by_question(self, values: Tensor) -> Tensor:
        return values.new_zeros(self.question_count).index_add(0, self.question_indices, values)


class SpanExtractor(nn.Module):
    weight: Tensor

    def __init__(self, max_words: int) -> None:
        super().__init__()
        self.max_words = max_words
        self.register_buffer("weight", torch.zeros(BUCKET_COUNT, 1))

    def fit(self, questions: Sequence[str], answers: Sequence[str]) -> None:
        """Maximize the likelihood of each distinct pair of a question and its answer span."""
        pairs = sorted(
            {
                (
                    question,
                    answer if answer in list_span_texts(split_words(question), self.max_words) else NO_SPAN,
                )
                for question, answer in set(zip(questions, map(normalize_answer, answers), strict=True))
            }
        )
        batch = SpanBatch([question for question, _ in pairs], self.max_words, self.weight.device)
        is_target = torch.tensor([text == pairs[index][1] for index, text in batch.spans])

        def compute_loss(weight: Tensor) -> Tensor:
            loss = -batch.sum_by_question(batch.compute_probabilities(weight) * is_target).log().sum()
            return (loss + L2_PENALTY * weight.square().sum()) / len(pairs)

        self.weight.copy_(minimize_loss(compute_loss, torch.zeros_like(self.weight)))

    def forward(self, questions: Sequence[str]) -> list[dict[str, float]]:
        """Return, for each question, the probability of each nonempty span."""
        batch = SpanBatch(questions, self.max_words, self.weight.device)
        results: list[dict[str, float]] = [defaultdict(float) for _ in questions]
        probabilities = batch.compute_probabilities(self.weight).tolist()
        for (index, text), probability in zip(batch.spans, probabilities, strict=True):
            if text != NO_SPAN:
                results[index][text] += probability
        return results
