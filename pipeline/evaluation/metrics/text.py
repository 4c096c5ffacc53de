"""BLEU, METEOR, CIDEr and token overlap of normalized open answers.

BLEU uses all valid answers of a question as references. The other metrics use the best-scoring one.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import reduce
from operator import or_
from statistics import fmean

import polars as pl
from nltk.translate.meteor_score import single_meteor_score
from sacrebleu.metrics import BLEU
from tqdm import tqdm

from ...data.accuracy import list_valid_answers
from ..phrases import stem_word

type Tokens = Sequence[str]
type Ngram = tuple[str, ...]

MAX_ORDER = 4  # of BLEU and CIDEr
ORDERS = range(1, MAX_ORDER + 1)
CIDER_SIGMA = 6
METEOR_ALPHA = 0.9
GAP_TOKEN = " "  # equals no token of `str.split`


def compute_open_answer_metrics(rows: pl.DataFrame) -> dict[str, float]:
    """Return the text metrics of the open questions, in percent except for CIDEr (0 to 10)."""
    rows = rows.filter(answer_type="open")
    if rows.is_empty():
        return {}
    references = [[answer.split() for answer in answers] for answers in list_valid_answers(rows)]
    idf, default_idf = _compute_idf(references), math.log(len(references))
    bleu_statistics, scores = [], []
    progress = tqdm(rows["normalized_prediction"], "Text metrics", delay=2, leave=False, disable=None)
    for answers, prediction in zip(references, progress, strict=True):
        hypothesis = _Hypothesis(prediction.split(), answers)
        bleu_statistics.append(hypothesis.compute_bleu_statistics(answers))
        scores_by_answer = [
            (
                100 * hypothesis.compute_meteor(answer),
                10 * hypothesis.compute_cider(answer, idf, default_idf),
                *(100 * score for score in hypothesis.compute_recall_and_f1(answer)),
            )
            for answer in answers
        ]
        scores.append(tuple(map(max, zip(*scores_by_answer, strict=True))))
    metrics = {f"bleu_{order}": _compute_bleu(bleu_statistics, order) for order in (1, MAX_ORDER)}
    names = ("meteor", "cider", "token_recall", "token_f1")
    metrics.update(zip(names, map(fmean, zip(*scores, strict=True)), strict=True))
    return metrics


class _Hypothesis:
    """A prediction's tokens, which are matched to references in time proportional to their overlap.

    Attributes:
        condensed_tokens: `tokens` with one `GAP_TOKEN` for each run of tokens whose stems no reference has.
            They have the same matching tokens, n-grams and METEOR chunks as `tokens`.
    """

    def __init__(self, tokens: Tokens, references: Sequence[Tokens]) -> None:
        reference_stems = {stem_word(token) for reference in references for token in reference}
        self.tokens, self.condensed_tokens = tokens, [GAP_TOKEN]
        for token, stem in zip(tokens, map(stem_word, tokens), strict=True):
            if stem in reference_stems:
                self.condensed_tokens.append(token)
            elif self.condensed_tokens[-1] != GAP_TOKEN:
                self.condensed_tokens.append(GAP_TOKEN)
        self.ngram_counts = {order: _count_ngrams(self.condensed_tokens, order) for order in ORDERS}

    def compute_bleu_statistics(self, references: Sequence[Tokens]) -> tuple[int, ...]:
        """Return the closest reference length, each order's match count, and each order's n-gram count."""
        length = len(self.tokens)
        reference_length = min(map(len, references), key=lambda other: (abs(other - length), other))
        match_counts = (
            (reduce(or_, (_count_ngrams(reference, order) for reference in references)) & counts).total()
            for order, counts in self.ngram_counts.items()
        )
        return reference_length, *match_counts, *(max(length - order + 1, 0) for order in ORDERS)

    def compute_recall_and_f1(self, reference: Tokens) -> tuple[float, float]:
        match_count = (_count_ngrams(reference, 1) & self.ngram_counts[1]).total()
        total_length = len(reference) + len(self.tokens)
        return match_count / max(len(reference), 1), 2 * match_count / max(total_length, 1)

    def compute_meteor(self, reference: Tokens) -> float:
        score = single_meteor_score(
            reference, self.condensed_tokens, str, _CachedStemmer(), _EmptyWordNet(), METEOR_ALPHA
        )
        # The score depends on the hypothesis length only through this denominator of its harmonic mean.
        condensed_denominator, denominator = (
            METEOR_ALPHA * len(reference) + (1 - METEOR_ALPHA) * len(tokens)
            for tokens in (self.condensed_tokens, self.tokens)
        )
        return score and score * condensed_denominator / denominator

    def compute_cider(self, reference: Tokens, idf: Mapping[Ngram, float], default_idf: float) -> float:
        """Compute CIDEr-D (Vedantam et al., 2015) from 0 to 1, as COCO does for one reference."""

        def compute_norm(counts: Counter[Ngram]) -> float:
            return math.hypot(*[count * idf.get(ngram, default_idf) for ngram, count in counts.items()])

        similarity = 0.0
        for order, counts in self.ngram_counts.items():
            reference_counts = _count_ngrams(reference, order)
            clipped_product = sum(
                count * reference_counts[ngram] * idf[ngram] ** 2
                for ngram, count in (reference_counts & counts).items()
            )
            if clipped_product:
                norm = compute_norm(_count_ngrams(self.tokens, order))
                similarity += clipped_product / (norm * compute_norm(reference_counts))
        length_penalty = math.exp(-((len(self.tokens) - len(reference)) ** 2) / (2 * CIDER_SIGMA**2))
        return length_penalty * similarity / MAX_ORDER


def _count_ngrams(tokens: Tokens, order: int) -> Counter[Ngram]:
    return Counter(zip(*[tokens[start:] for start in range(order)], strict=False))


def _compute_idf(references: Sequence[Sequence[Tokens]]) -> dict[Ngram, float]:
    """Return the inverse document frequency of each n-gram. A document is one question's references."""
    document_frequency = Counter(
        ngram
        for answers in references
        for ngram in {ngram for answer in answers for n in ORDERS for ngram in _count_ngrams(answer, n)}
    )
    return {ngram: math.log(len(references) / count) for ngram, count in document_frequency.items()}


def _compute_bleu(statistics: Sequence[tuple[int, ...]], max_order: int) -> float:
    """Compute corpus-level BLEU without smoothing, from each row's `compute_bleu_statistics`."""
    reference_length, *sums = map(sum, zip(*statistics, strict=True))
    match_counts, ngram_counts = sums[:max_order], sums[MAX_ORDER : MAX_ORDER + max_order]
    return BLEU.compute_bleu(
        match_counts, ngram_counts, ngram_counts[0], reference_length, max_ngram_order=max_order
    ).score


class _CachedStemmer:
    stem = staticmethod(stem_word)


class _EmptyWordNet:
    """A WordNet stub that avoids NLTK's corpus download. METEOR then matches only words and stems."""

    def synsets(self, word: str) -> list[object]:
        return []
