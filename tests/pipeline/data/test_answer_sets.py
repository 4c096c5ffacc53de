import json

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.data.accuracy import compute_exact_match
from pipeline.data.answer_sets import format_set_references, format_set_text

ITEMS = ["edema", "a mass", "Head and neck", "head", "opacity, left", "1,000 ml", "2", "250", "HER2-", "T2*"]


def is_correct(items, prediction):
    rows = pl.DataFrame({"answer": [format_set_text(items)], "answers": [format_set_references(items)]})
    return compute_exact_match(rows, [prediction]).item()


@pytest.mark.parametrize(
    ("items", "prediction", "expected"),
    [
        (["edema", "mass"], "Mass and edema.", True),
        (["edema", "mass", "cyst"], "mass, cyst, and edema", True),
        (["edema", "mass"], "- mass\n- edema", True),
        (["edema", "mass"], "['mass', 'edema']", True),
        (["edema", "mass"], "mass", False),
        (["edema", "mass"], "mass, edema, cyst", False),
        (["edema", "mass"], "mass or edema", False),
        (["edema", "mass"], "mass and/or edema", False),
        (["edema", "mass"], "no mass, edema", False),
        (["opacity, left", "nodule, right"], "opacity, left; nodule, right", True),
        (["opacity, left", "nodule, right"], "opacity, right; nodule, left", False),
        (["edema"], '["Edema"]', True),
        ([], "None.", True),
        ([], "[]", True),
        ([], "", False),
        ([], "edema", False),
    ],
)
def test_exact_match_requires_all_items_in_any_order(items, prediction, expected):
    assert is_correct(items, prediction) == expected


@given(st.lists(st.sampled_from(ITEMS), unique=True, min_size=1), st.randoms())
def test_item_order_affects_neither_target_nor_score(items, rng):
    shuffled_items = rng.sample(items, len(items))
    assert format_set_text(shuffled_items) == format_set_text(items)
    assert is_correct(items, format_set_text(items))
    assert is_correct(items, ", ".join(shuffled_items))
    assert is_correct(items, json.dumps(shuffled_items))
    assert not is_correct(items, ", ".join(shuffled_items[1:]))


def test_order_matters_for_a_reference_that_is_not_a_set():
    rows = pl.DataFrame({"answer": ["left, right", "[1, 2]"]})
    assert compute_exact_match(rows, ["right, left", "[2, 1]"]).to_list() == [False, False]
