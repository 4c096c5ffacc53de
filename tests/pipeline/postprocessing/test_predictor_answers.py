"""Confidence scores of `Answer` and its `runners_up`, and prediction for multiple-choice questions."""

from dataclasses import replace

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

from pipeline.data.answers import normalize_answer
from pipeline.models.base import Candidate
from pipeline.postprocessing.predictor import Predictor, create_answer
from pipeline.registry import list_model_names
from tests.model_factory import EXAMPLES, create_question_samples

PROBABILITIES = st.floats(0, 1)
CANDIDATES = st.builds(Candidate, st.sampled_from(["1", "2", "Yes", "yes.", "No", "Lung", ""]), PROBABILITIES)


@settings(max_examples=200)
@given(st.lists(CANDIDATES, min_size=1, max_size=6), PROBABILITIES)
@example([Candidate("2", 0.22), Candidate("1", 0.41)], 0.22)
def test_answer_has_highest_confidence_and_total_is_at_most_one(candidates, confidence):
    answer = create_answer(candidates, confidence)
    assert (answer.answer, answer.confidence) == (candidates[0].answer, confidence)
    entries = [answer, *answer.runners_up]
    confidences = [entry.confidence for entry in entries]
    assert confidences == sorted(confidences, reverse=True) and confidences[-1] >= 0
    assert sum(confidences) <= 1 + 1e-9
    assert len({normalize_answer(entry.answer) for entry in entries}) == len(entries)


def test_runners_up_divide_remaining_confidence_proportionally():
    answer = create_answer([Candidate("CT", 0.5), Candidate("X-ray", 0.1), Candidate("MRI", 0.3)], 0.8)
    assert [entry.answer for entry in answer.runners_up] == ["MRI", "X-ray"]
    assert [entry.confidence for entry in answer.runners_up] == pytest.approx([0.12, 0.04])


@pytest.fixture(scope="module", params=list_model_names())
def trained_predictor(request, model_factory):
    """A predictor whose model is overfitted to the answers of EXAMPLES."""
    model = model_factory.create_model(request.param)
    collator = model.create_collator()
    batch = collator(create_question_samples())
    optimizer = torch.optim.Adam([p for p in model.parameters() if p.requires_grad], lr=0.01)
    for _ in range(60):
        optimizer.zero_grad()
        (-model.compute_answer_log_probs(batch).mean()).backward()
        optimizer.step()
    return Predictor(model, collator)


def predict_with_choices(predictor, choices):
    return predictor.predict(
        replace(create_question_samples(), answers=[], is_open=[], choices=choices), runner_up_count=3
    )


@pytest.mark.parametrize(
    "choices", [["No", "Right", "Thymus", "Yes", "Left lung"], ["Left lung", "Yes", "No", "Right"]]
)
def test_multiple_choice_prediction_follows_model_preference(trained_predictor, choices):
    answers = predict_with_choices(trained_predictor, [choices] * 4)
    assert [answer.answer for answer in answers] == EXAMPLES.answers


def test_multiple_choice_prediction_is_a_choice_or_abstention(trained_predictor):
    choices = [["Thymus", "Pancreas"], [], ["Yes", "No"], ["胰腺", "a very long choice " * 10]]
    answers = predict_with_choices(trained_predictor, choices)
    assert answers[1].answer == EXAMPLES.answers[1]
    assert answers[2].confidence + answers[2].runners_up[0].confidence == pytest.approx(1, abs=1e-4)
    for index in (0, 2, 3):
        entries = [answers[index], *answers[index].runners_up]
        assert {entry.scored_text for entry in entries} <= {"", *choices[index]}
        assert sum(entry.confidence or 0 for entry in entries) <= 1 + 1e-6


@pytest.fixture(scope="module")
def classifier_predictor(model_factory):
    model = model_factory.create_model("baseline").eval()
    return Predictor(model, model.create_collator())


def test_classifier_gives_no_answer_if_every_choice_is_out_of_vocabulary(classifier_predictor):
    choices = [["Thymus", "Pancreas"], ["Pancreas", "Thymus"], ["Thymus"], ["Yes", "yes."]]
    answers = predict_with_choices(classifier_predictor, choices)
    assert [normalize_answer(answer.scored_text) for answer in answers] == ["", "", "", "yes"]
    assert (answers[0].answer, answers[0].abstained, answers[0].confidence) == ("unknown", True, None)


def test_only_in_vocabulary_choice_keeps_its_unnormalized_probability(classifier_predictor):
    answers = predict_with_choices(classifier_predictor, [["Thymus", "Yes"]] * 4)
    assert all(answer.answer == "Yes" and answer.confidence < 0.9 for answer in answers)
