import math
from dataclasses import replace

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from pipeline.data.answers import normalize_answer
from pipeline.models.base import Candidate
from pipeline.postprocessing import reranker
from pipeline.postprocessing.config import (
    PostprocessingConfig,
    RerankerConstants,
    RerankerSettings,
    RerankerState,
)
from pipeline.postprocessing.fitting import is_reranker_significantly_worse
from pipeline.postprocessing.predictor import Answer, Predictor
from stages.orchestration.records.schema import create_section_class
from tests.model_factory import EXAMPLES, create_question_samples
from tests.pipeline.models.helpers import predict_answers, remove_answers
from tests.pipeline.postprocessing.helpers import TRAINING_ROWS, create_reranking_predictor
from tests.tiny_checkpoints import create_profile

MIN_PROBABILITY = RerankerConstants().min_probability
ANSWER_TEXTS = st.text("ab .", max_size=3)
SAMPLES = remove_answers(create_question_samples())


@pytest.fixture(params=["baseline", "kg_cmi", "mmcap"])
def model(request, model_factory):
    return model_factory.create_model(request.param, **({"gate": True} if request.param == "mmcap" else {}))


def rerank_candidates(pairs, ridge_scores=(), span_probabilities=(), known_answers=()):
    candidates = [Candidate(*pair) for pair in pairs]
    return reranker.combine_scores(
        candidates, dict(ridge_scores), dict(span_probabilities), set(known_answers), MIN_PROBABILITY
    )


def test_ridge_scores_multiply_odds_summed_over_spellings():
    candidates, ridge_scores = [("Yes", 0.5), ("yes.", 0.2), ("No", 0.3)], {"no": 4, "Liver": 5, "CT": 3}
    actual = rerank_candidates(candidates, ridge_scores, known_answers={"yes", "no", "liver", "ct"})
    odds = {
        "No": (0.3 + MIN_PROBABILITY) * math.e,
        "Yes": 0.7 + MIN_PROBABILITY,
        "Liver": MIN_PROBABILITY * math.e**2,
        "CT": MIN_PROBABILITY,
    }
    assert actual == [(answer, pytest.approx(value / sum(odds.values()))) for answer, value in odds.items()]


@pytest.mark.parametrize(
    ("known_answers", "expected"), [({"liver", "ct"}, "Cyst"), ({"liver", "ct", "cyst"}, "Liver")]
)
def test_ridge_scores_penalize_only_known_answers(known_answers, expected):
    candidates, ridge_scores = [("Cyst", 0.9), ("Liver", 0.1)], {"Liver": 0, "CT": -10}
    assert rerank_candidates(candidates, ridge_scores, known_answers=known_answers)[0].answer == expected


def test_model_ranks_spans_and_span_outranks_yes():
    actual = rerank_candidates(
        [("Yes", 0.9), ("Right", 0.05)], span_probabilities={"left": 0.5, "right": 0.4}
    )
    assert [candidate.answer for candidate in actual] == ["Right", "Yes", "left"]


def test_empty_answer_is_returned_only_without_alternative():
    assert rerank_candidates([("Left lung", 0.1), ("", 0.3)]) == [("Left lung", 1)]
    assert rerank_candidates([("", 0.3)]) == [("", 1)]


@given(
    st.lists(st.tuples(ANSWER_TEXTS, st.floats(0, 0.25)), min_size=1, max_size=4),
    st.dictionaries(ANSWER_TEXTS, st.floats(-100, 100), max_size=4),
    st.dictionaries(st.sampled_from(["b", "b b"]), st.floats(1e-9, 0.5)),
)
def test_combined_scores_are_descending_distribution(candidates, ridge_scores, span_probabilities):
    reranked_candidates = rerank_candidates(
        candidates, ridge_scores, span_probabilities, map(normalize_answer, ridge_scores)
    )
    probabilities = [candidate.probability for candidate in reranked_candidates]
    assert probabilities == sorted(probabilities, reverse=True) and probabilities[-1] >= 0
    assert sum(probabilities) == pytest.approx(1)


@pytest.mark.parametrize(
    ("gain_count", "loss_count", "expected"), [(0, 0, False), (4, 9, False), (2, 12, True)]
)
def test_sign_test_requires_significant_regression(gain_count, loss_count, expected):
    pairs = [("a", "b")] * gain_count + [("b", "a")] * loss_count + [("a", "a"), ("b", "c")] * 50
    answers = [
        Answer(reranked_answer, 1, network_answer=network_answer) for reranked_answer, network_answer in pairs
    ]
    rows = pl.DataFrame({"answer": "a", "image": range(len(pairs))})
    assert is_reranker_significantly_worse(rows, answers) == expected
    assert not is_reranker_significantly_worse(rows.with_columns(image=0), answers)  # a single observation


def test_reranker_corrects_untrained_model_and_keeps_network_answer(model):
    network_answers = [answer.answer for answer in predict_answers(model, SAMPLES)]
    answers = create_reranking_predictor(model).predict(SAMPLES)
    assert [answer.answer for answer in answers] == EXAMPLES.answers != network_answers
    assert [answer.network_answer for answer in answers] == network_answers


def test_reranker_round_trips_and_is_independent_of_batch_and_runner_up_count(model, tmp_path):
    predictor = create_reranking_predictor(model)
    batch_answers = predictor.predict(SAMPLES, 3)
    predictor.save_pretrained(tmp_path)
    assert Predictor.from_pretrained(tmp_path).predict(SAMPLES, 3) == batch_answers
    for index, expected in enumerate(batch_answers):
        (answer,) = predictor.predict(remove_answers(create_question_samples([index])))
        assert answer.answer == expected.answer
        assert answer.confidence == pytest.approx(expected.confidence, rel=1e-3)


def test_saved_reranker_keeps_constants_after_defaults_change(model_factory, tmp_path, monkeypatch):
    model = model_factory.create_model("baseline")
    predictor = create_reranking_predictor(model)
    expected = predictor.predict(SAMPLES, 3)
    predictor.save_pretrained(tmp_path)
    schemas = RerankerConstants, RerankerState, PostprocessingConfig
    try:
        with monkeypatch.context() as patch:
            for field in RerankerConstants.model_fields.values():
                patch.setattr(field, "default", 2 * field.default)
            RerankerConstants.model_rebuild(force=True)
            patch.setattr(RerankerState.model_fields["constants"], "default", RerankerConstants())
            for schema in schemas:
                schema.model_rebuild(force=True)
            assert create_reranking_predictor(model).predict(SAMPLES, 3) != expected
            assert Predictor.from_pretrained(tmp_path).predict(SAMPLES, 3) == expected
    finally:
        for schema in schemas:
            schema.model_rebuild(force=True)


def test_single_training_row_gives_valid_confidence_for_degenerate_questions(model):
    samples = replace(remove_answers(create_question_samples([0, 1])), questions=["?", "the"])
    answers = create_reranking_predictor(model, TRAINING_ROWS.head(1)).predict(samples)
    assert all(0 < answer.confidence <= 1 for answer in answers)


def test_fit_samples_at_most_max_rows(model, monkeypatch):
    monkeypatch.setattr(reranker, "MAX_ROWS", 3)
    assert len(create_reranking_predictor(model).reranker.kernel_ridge.dual_coefficients) == 3


def test_mmcap_without_text_encoder_supports_only_span_extraction(model_factory, checkpoints):
    model = model_factory.create_model("mmcap")
    predictor = create_reranking_predictor(model, settings=RerankerSettings(quote=True))
    assert predictor.reranker.span_extractor and len(predictor.predict(SAMPLES)) == len(EXAMPLES.questions)
    section = create_profile(checkpoints)["mmcap"]
    section["model"]["opinions"] = {"recall": 20}
    with pytest.raises(ValidationError, match="needs a text encoder"):
        create_section_class("mmcap")(**section)
