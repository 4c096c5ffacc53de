from itertools import zip_longest
from statistics import fmean
from unittest.mock import Mock

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nltk.translate.meteor_score import meteor_score
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from sacrebleu import corpus_bleu

from pipeline.data.answers import normalize_answer
from pipeline.evaluation.metrics.text import compute_open_answer_metrics

WORDS = st.sampled_from(["left", "right", "lung", "lungs", "lobe", "upper"])
PHRASES = st.lists(WORDS, min_size=1, max_size=7).map(" ".join)


def compute_metrics(answers, predictions):
    rows = pl.DataFrame(
        {
            "answer": answers,
            "normalized_prediction": [*map(normalize_answer, predictions)],
            "answer_type": "open",
        }
    )
    return compute_open_answer_metrics(rows)


@given(st.lists(st.tuples(PHRASES, PHRASES), max_size=12))
def test_bleu_and_cider_match_coco_evaluation(pairs):
    answers, predictions = zip(*pairs, ("upper lobe of left lung",) * 2, strict=True)
    coco_inputs = [{index: [text] for index, text in enumerate(texts)} for texts in (answers, predictions)]
    expected_bleu = Bleu(4).compute_score(*coco_inputs, verbose=0)[0]
    metrics = compute_metrics(answers, predictions)
    assert metrics["bleu_1"] == pytest.approx(100 * expected_bleu[0], abs=0.011)
    assert metrics["bleu_4"] == pytest.approx(100 * expected_bleu[3], abs=0.011)
    assert metrics["cider"] == pytest.approx(Cider().compute_score(*coco_inputs)[0], abs=0.011)


@given(st.lists(st.tuples(st.lists(PHRASES, min_size=1, max_size=3), st.lists(PHRASES, max_size=3))))
def test_bleu_and_meteor_of_long_predictions_match_sacrebleu_and_nltk(pairs):
    answers, predictions = zip(*pairs, (["upper lobe of left lung"],) * 2, strict=True)
    predictions = [" may be with ".join(phrases) for phrases in predictions]
    rows = {"answer": "", "answers": answers, "normalized_prediction": predictions, "answer_type": "open"}
    metrics = compute_open_answer_metrics(pl.DataFrame(rows))
    streams = list(zip_longest(*answers))
    expected_bleu = corpus_bleu(predictions, streams, smooth_method="none", tokenize="none").score
    expected_meteor = 100 * fmean(
        meteor_score(map(str.split, texts), prediction.split(), wordnet=Mock(synsets=lambda word: []))
        for texts, prediction in zip(answers, predictions, strict=True)
    )
    assert [metrics["bleu_4"], metrics["meteor"]] == pytest.approx(
        [expected_bleu, expected_meteor], abs=0.0051
    )


def test_token_overlap_and_meteor_known_values():
    metrics = compute_metrics(["The left lung.", "nodules", "liver"], ["left", "Nodule", ""])
    assert (metrics["token_recall"], metrics["token_f1"]) == pytest.approx((100 / 6, 200 / 9))
    # One match in one chunk halves the harmonic mean 10PR / (R + 9P). Stems match.
    assert metrics["meteor"] == pytest.approx(100 * (5 / 9.5 / 2 + 1 / 2) / 3, abs=0.01)


def test_alternative_answer_scores_like_first_answer():
    answers, predictions = [["liver", "upper left lung"], ["cyst"]], ["upper left lung", "cyst"]
    rows = pl.DataFrame(
        {
            "answer": ["liver", "cyst"],
            "answers": answers,
            "normalized_prediction": [*map(normalize_answer, predictions)],
            "answer_type": "open",
        }
    )
    assert compute_open_answer_metrics(rows) == compute_metrics(predictions, predictions)
