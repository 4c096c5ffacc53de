"""Finding the words of a question that training never mentions."""

import pytest

from pipeline.postprocessing.question_detector import fit_question_detector, list_unfamiliar_words

DETECTOR = fit_question_detector(["Is there any cyst?", "Which organ is affected?", "kidney"])


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("Is there any pneumothorax?", ["pneumothorax"]),
        ("Is there a kidney stone?", ["stone"]),
        ("Can you see CYSTS in the kidneys on this scan?", []),
        ("这是什么病？", ["这是什么病"]),
        ("???", []),
    ],
)
def test_unfamiliar_words_exclude_inflections_and_general_words(question, expected):
    assert list_unfamiliar_words(DETECTOR, question) == expected


def test_state_matches_about_one_percent_of_other_words():
    detector = fit_question_detector(f"seen{index}x" for index in range(500))
    words = list_unfamiliar_words(detector, " ".join(f"other{index}x" for index in range(5000)))
    assert 0.98 < len(words) / 5000 < 0.998
