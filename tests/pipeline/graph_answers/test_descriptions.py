"""Matching of a question's description to the text of a triple."""

import pytest

from pipeline.graph_answers.descriptions import matches_description


@pytest.mark.parametrize(
    ("description", "text", "expected"),
    [
        ("detoxicate", "filtration, detoxification", True),
        ("detoxifying", "detoxification", True),
        ("delivering gas", "gas delivery", True),
        ("stores bile", "concentration and storage of bile", True),
        ("secrete hormones", "secretion of thyroid hormones", True),
        ("control breathing", "control heartbeat and breathing", True),
        ("digest food and absorb water", "absorb water, store feces, digest food", True),
        ("breathing", "control heartbeat and breathing", False),
        ("absorb nutrients", "absorb water", False),
        ("digest food and absorb water", "digest food", False),
        ("secrete thyroid hormones", "secrete hormones", False),
        ("lower insulin", "lower resistance to insulin", False),
        ("convert starch to sugar", "convert sugar to starch", False),
        ("store urine", "does not store urine", False),
        ("", "store urine", False),
    ],
)
def test_matches_description(description, text, expected):
    assert matches_description(description, text) == expected
