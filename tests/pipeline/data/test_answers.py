import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.data.answers import normalize_answer

FRAGMENTS = [
    *"-.,/:<>=+%' _×−±↑³^*()0",
    "twenty",
    "000",
    "is ",
    "a ",
    "a",
    "The",
    "one",
    "2",
    "5",
    "cm",
    "x",
    "É",
    "½",
]
ANSWER_STRATEGY = st.text() | st.lists(st.sampled_from(FRAGMENTS)).map("".join)


@pytest.mark.parametrize(
    ("first_answer", "second_answer"),
    [
        ("The Left  Lung.", "left lung"),
        ("X-Ray", "x ray"),
        ("Two", "2"),
        ("5cm", "5 cm"),
        ("lung,liver", "Lung, Liver"),
        ("Crohn’s", "crohn's"),
        ("−5", "-5"),
        ("≤5", "<= 5"),
        ("ＣＴ", "ct"),
        ("3", "3.00"),
        ("1.50 cm", "1.5cm"),
        ("-0.25", "-.25"),
        ("12,500 HU", "12500HU"),
        ("2.5cmx1.7cm", "2.5 cm × 1.7 cm"),
        ("2*3", "2 x 3"),
        ("10 – 20 minutes", "10-20 minutes"),
        ("5±2", "5 +/- 2"),
        ("forty-five", "45"),
        ("4 cm²", "4cm^2"),
        ("10⁻³", "10^-3"),
        ("2¼", "2 1/4"),
        ("Rh (-)", "Rh-"),
        ("ER-PR+", "ER-, PR+"),
        ("There is a mass", "there is mass"),
        ("Hepatitis A virus", "hepatitis a virus"),
        ("A-lines", "A lines"),
        ("MR - Flair", "MR-FLAIR"),
        ("**T2**", "T2"),
        ("pneumo\u00adthorax", "pneumothorax"),
        ("lung & liver", "lung and liver"),
    ],
)
def test_equivalent_answers_are_equal(first_answer, second_answer):
    assert normalize_answer(first_answer) == normalize_answer(second_answer)


@pytest.mark.parametrize(
    "answers",
    [
        ["none", "0", "no"],
        ["2.5 cm", "25 cm", "2-5 cm", "2/5 cm", "2 5 cm", "2.5 mm"],
        ["-5", "5", "<5", ">5", "≤5", ".5", "5%"],
        ["vitamin A", "vitamin", "A", "the"],
        ["Rh+", "Rh-", "Rh", "+", "-"],
        ["ER+/PR-", "ER-/PR+", "ER-/PR-", "ER/PR"],
        ["肺", "肝"],
        ["ADC ↑", "ADC ↓", "ADC ↑↑", "ADC"],
        ["5", "≠ 5", "= 5", "~5", "5°", "$5", "50", "5.05"],
        ["A, C", "C", "A and C", "and C"],
        ["A-", "A+", "-", "+", "±", "A negative", "negative"],
        ["Stanford A aneurysm", "Stanford aneurysm"],
        ["A-frame", "frame"],
        ["CD4-CD8+", "CD4 CD8+", "CD4+CD8-", "CD4-CD8-"],
        ["HER2 (-)", "HER2 (+)", "HER2"],
        ["10⁶", "106"],
        ["2¾", "23/4"],
        ["T2*", "T2"],
        ["C34.0", "C34"],
        ["कान", "कौन"],
    ],
)
def test_distinct_answers_remain_distinct(answers):
    assert len({normalize_answer(answer) for answer in answers}) == len(answers)


@settings(max_examples=600)
@given(ANSWER_STRATEGY)
def test_normalization_is_idempotent_and_nonempty(text):
    normalized_answer = normalize_answer(text)
    assert normalize_answer(normalized_answer) == normalized_answer
    assert bool(normalized_answer) == bool(text.strip())


@given(st.decimals(-9999, 9999, places=2).filter(bool), st.decimals(-9999, 9999, places=2).filter(bool))
def test_numbers_compare_by_value(first_number, second_number):
    assert normalize_answer(f"{first_number:,.4f} mm") == normalize_answer(f"{first_number.normalize():f}mm")
    assert (normalize_answer(str(first_number)) == normalize_answer(str(second_number))) == (
        first_number == second_number
    )
