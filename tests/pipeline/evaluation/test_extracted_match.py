import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.errors import InputError
from pipeline.evaluation.extracted_match import match_predictions, read_synonyms, read_verdicts
from tests.pipeline.evaluation.test_extraction import FRAGMENTS, TEMPLATES

OPTION_LISTS = st.lists(
    st.sampled_from(["CT", "MRI", "X-Ray", "left lung", "Brain Edema"]), min_size=2, unique=True
)


def is_match(prediction, *references, choices=(), question="", **options):
    rows = pl.DataFrame(
        [{"id": "1", "answer": references[0], "answers": list(references), "choices": list(choices)}]
    )
    rows = rows.with_columns(question=pl.lit(question))
    return match_predictions(rows, [prediction], **options)["extracted_correct"].item()


def write_table(directory, content):
    (file := directory / "table.csv").write_text(content)
    return file


@pytest.mark.parametrize(
    ("prediction", "reference", "expected"),
    [
        ("The answer is spleen, heart, and the liver.", "Liver, Heart, Spleen", True),
        ("Lungs.", "Lung", True),
        ("Left Lung, Right", "Right Lung, Left", False),
        ("liver or heart", "Liver, Heart", False),
        ("liver and/or heart", "Liver, Heart", False),
        ("liver", "Liver, Heart", False),
        ("100,200", "200,100", False),
        ("no pneumothorax", "no", False),
        ("no pneumothorax", "pneumothorax", False),
        ("", ",", False),
        ("FLAIR sequence", "flair", True),
        ("T1-weighted", "T1", True),
        ("T1-weighted", "T2-weighted", False),
        ("X-ray image", "xray", True),
        ("magnetic resonance imaging (MRI) scan", "MRI", True),
        ("CT (MRI)", "MRI", False),
        ("lung cancer", "lung", False),
        ("1 2", "12", False),
        ("Answer: spleen and liver", '["liver", "spleen"]', True),
        ("Answer: liver", '["liver", "spleen"]', False),
    ],
)
def test_extracted_match_compares_lists_and_phrases(prediction, reference, expected):
    assert is_match(prediction, reference) == expected


@pytest.mark.parametrize(
    ("question", "prediction", "reference", "expected"),
    [
        ("Which kidney is enlarged?", "Left", "left kidney", True),
        ("Which kidney is enlarged?", "Kidney", "left kidney", False),
        ("Which kidney is not enlarged?", "not left", "left", False),
        ("Is it on the left or right side?", "right side", "left", False),
        ("Is it benign or malignant?", "cyst or benign", "cyst", False),
        ("Which is larger, the left lung or the right lung?", "left lung", "right lung", False),
        ("Is it on the left or right?", "right lung", "left lung", False),
        ("Which of the left and right is affected?", "right lung", "left lung", False),
        ("What is behind the aorta?", "The aorta is behind the spine.", "spine", False),
        ("Is there a renal cyst?", "Renal", "yes", False),
        ("Is there a chest tube?", "Chest", "yes", False),
        ("Is the lung free of pneumothorax?", "No pneumothorax", "no", False),
        ("Is the lung normal after the pneumothorax?", "No pneumothorax", "no", False),
        ("Is there a pneumothorax?", "No pneumothorax", "no", True),
    ],
)
def test_extracted_match_ignores_only_redundant_words_of_question(question, prediction, reference, expected):
    assert is_match(prediction, reference, question=question) == expected


def test_phrase_that_matches_two_choices_is_incorrect():
    assert not is_match("CT image", "CT", choices=["CT", "CT scan"])
    assert is_match("CT image", "CT", choices=["CT", "MRI scan"])


def test_verdict_never_credits_empty_prediction():
    assert not is_match("", "CT", verdicts={("1", None): True})


def test_extracted_match_accepts_any_valid_answer():
    assert is_match("Answer: CT", "computed tomography", "ct")


def test_extracted_match_accepts_phrase_and_its_implied_answer():
    references = ["yes", "normal", "no"]
    matches = [is_match("The answer is normal.", text, question="Is it normal?") for text in references]
    assert matches == [True, True, False]


def test_extracted_match_keeps_order_of_choices():
    choices = ["liver, spleen", "spleen, liver"]
    assert [is_match(letter, choices[0], choices=choices) for letter in "AB"] == [True, False]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=3)).map("".join))
def test_exact_match_stays_correct(text):
    assert is_match(text, text, verdicts={("1", None): False})


@settings(derandomize=True, deadline=None)
@given(OPTION_LISTS.flatmap(lambda items: st.tuples(st.just(items), st.permutations(items))))
def test_extracted_match_ignores_list_order(lists):
    assert is_match(f"The answer is {' and '.join(lists[0])}.", ", ".join(lists[1]))


@settings(derandomize=True, deadline=None)
@given(
    OPTION_LISTS | st.permutations(["Yes", "No"]),
    st.sampled_from([", ", " or ", " and ", "/", "; ", "\n- "]),
    st.sampled_from(TEMPLATES),
    st.booleans(),
)
def test_listing_every_option_matches_none(options, separator, template, use_letters):
    prediction = template.format(separator.join("ABCDE"[: len(options)] if use_letters else options))
    choices = options if use_letters else ()
    assert not any(is_match(prediction, option, choices=choices) for option in options)


def test_synonyms_apply_to_both_sides_and_list_items(tmp_path):
    content = "Answer;Synonym\nCT;CT scan\nCT scan;computed tomography\nsmall bowel;small intestine\n"
    synonyms = read_synonyms(write_table(tmp_path, content))
    assert is_match("The answer is a CT scan.", "Computed Tomography", synonyms=synonyms)
    assert is_match("small intestine and colon", "Colon, Small Bowel", synonyms=synonyms)
    assert not is_match("not a CT scan", "CT", synonyms=synonyms)


@pytest.mark.parametrize(
    ("rows", "message"),
    [("effusion,PE\nembolism,PE\n", 'line 3: "PE" cannot mean'), ("CT,\n", "line 2"), ("", "no rows")],
)
def test_read_synonyms_rejects_invalid_table(tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        read_synonyms(write_table(tmp_path, "answer,synonym\n" + rows))


def test_verdict_overrides_extraction_for_its_prediction(tmp_path):
    content = "id,prediction,verdict\n1.0,It is a CT.,TRUE\n1,Answer: CT,0\n1,The answer is CT,\n"
    verdicts = read_verdicts(write_table(tmp_path, content), {"1"})
    predictions = ["It is a CT.", "Answer: CT", "The answer is CT", "It is an MRI."]
    assert [is_match(text, "CT", verdicts=verdicts) for text in predictions] == [True, False, True, False]


@pytest.mark.parametrize(
    ("rows", "message"),
    [("2,yes\n", '"2" is not the id'), ("1,0.7\n", "Use one of"), ("1,yes\n1,no\n", "line 3: conflicting"),
     ("1,\n", "no verdicts")],
)  # fmt: skip
def test_read_verdicts_rejects_invalid_table(tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        read_verdicts(write_table(tmp_path, "id,verdict\n" + rows), {"1"})


def test_read_verdicts_rejects_correct_empty_prediction(tmp_path):
    with pytest.raises(InputError, match='line 2: "prediction" is empty'):
        read_verdicts(write_table(tmp_path, "id,prediction,verdict\n1,,yes\n"), {"1"})
