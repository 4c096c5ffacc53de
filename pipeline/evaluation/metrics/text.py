"""BLEU, METEOR, CIDEr and token overlap of normalized open answers.

BLEU uses all valid answers of a question as references. The other metrics use the best-scoring one.
"""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest
from statistics import fmean

import polars as pl
from nltk.translate.meteor_score import meteor_score
from nltk.util import ngrams
from sacrebleu.metrics import BLEU
from tqdm import tqdm

from ...data.accuracy import list_valid_answers
from ..phrases import stem_word

Tokens = list[str]
CIDER_MAX_ORDER = 4
CIDER_SIGMA = 6


def compute_open_answer_metrics(rows: pl.DataFrame) -> dict[str, float]:
    """Return the text metrics of the open questions, in percent except for CIDEr (0 to 10)."""
    rows = rows.filter(answer_type="open")
    if rows.is_empty():
        return {}
    references = [[answer.split() for answer in answers] for answers in list_valid_answers(rows)]
    hypotheses = [prediction.split() for prediction in rows["normalized_prediction"]]
    meteor_scores, recalls, f1_scores = [], [], []
    progress = tqdm(hypotheses, "Text metrics", delay=2, leave=False, disable=None)
    for answers, hypothesis in zip(references, progress, strict=True):
        overlaps = [((Counter(answer) & Counter(hypothesis)).total(), len(answer)) for answer in answers]
        meteor_scores.append(
            meteor_score(answers, hypothesis, stemmer=_CachedStemmer(), wordnet=_EmptyWordNet())
        )
        recalls.append(max(overlap_count / max(length, 1) for overlap_count, length in overlaps))
        f1_scores.append(
            max(2 * overlap_count / max(length + len(hypothesis), 1) for overlap_count, length in overlaps)
        )
    metrics = {
        "bleu_1": compute_bleu(references, hypotheses, max_order=1),
        "bleu_4": compute_bleu(references, hypotheses, max_order=4),
        "meteor": 100 * fmean(meteor_scores),
        "cider": compute_cider(references, hypotheses),
        "token_recall": 100 * fmean(recalls),
        "token_f1": 100 * fmean(f1_scores),
    }
    return {name: round(value, 2) for name, value in metrics.items()}


def compute_bleu(references: Sequence[list[Tokens]], hypotheses: Sequence[Tokens], max_order: int) -> float:
    """Compute corpus-level BLEU without smoothing."""
    bleu = BLEU(tokenize="none", smooth_method="none", max_ngram_order=max_order)
    # sacreBLEU takes one stream for each reference index, padded with None.
    reference_streams = list(zip_longest(*(map(" ".join, answers) for answers in references)))
    return bleu.corpus_score(list(map(" ".join, hypotheses)), reference_streams).score


def compute_cider(references: Sequence[list[Tokens]], hypotheses: Sequence[Tokens]) -> float:
    """Compute CIDEr-D (Vedantam et al., 2015) as COCO does, but with the maximum over references."""
    orders = range(1, CIDER_MAX_ORDER + 1)
    document_frequency = Counter(
        ngram
        for answers in references
        for ngram in {ngram for answer in answers for order in orders for ngram in ngrams(answer, order)}
    )

    def compute_similarity(reference: Tokens, hypothesis: Tokens, order: int) -> float:
        if set(ngrams(reference, order)).isdisjoint(ngrams(hypothesis, order)):
            return 0.0
        reference_tfidf, hypothesis_tfidf = (
            {
                ngram: ngram_count * math.log(len(references) / max(document_frequency[ngram], 1))
                for ngram, ngram_count in Counter(ngrams(tokens, order)).items()
            }
            for tokens in (reference, hypothesis)
        )
        clipped_product = sum(
            min(hypothesis_tfidf[ngram], reference_tfidf[ngram]) * reference_tfidf[ngram]
            for ngram in reference_tfidf.keys() & hypothesis_tfidf.keys()
        )
        if not clipped_product:
            return 0.0
        length_penalty = math.exp(-((len(hypothesis) - len(reference)) ** 2) / (2 * CIDER_SIGMA**2))
        norm_product = math.hypot(*reference_tfidf.values()) * math.hypot(*hypothesis_tfidf.values())
        return length_penalty * clipped_product / norm_product

    return 10 * fmean(
        max(fmean(compute_similarity(answer, hypothesis, order) for order in orders) for answer in answers)
        for answers, hypothesis in zip(references, hypotheses, strict=True)
    )


class _CachedStemmer:
    stem = staticmethod(stem_word)


class _EmptyWordNet:
    """A WordNet stub that avoids NLTK's corpus download. METEOR then matches only words and stems."""

    def synsets(self, word: str) -> list[object]:
        return []
