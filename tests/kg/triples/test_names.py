import pytest
from hypothesis import given
from hypothesis import strategies as st

from kg.triples.names import normalize_name, normalize_names, tokenize_name


@pytest.mark.parametrize(
    "spellings",
    [
        ("Crohn's disease", "CROHN’S  disease.", "crohn-disease", "Crohn_disease"),
        ("Sjögren", "Sjo\u0308gren", "sjogren", "Ｓｊｏｇｒｅｎ"),
        ("HER2-", "her2−", "HER2–", "HER2 (-)"),
        ("Ca2+", "Ca²⁺", "Ca2(+)"),
        ("≥6 mm", ">= 6mm", ">=6 mm"),
        ("Gefäß", "GEFÄSS"),
        ("5 µg", "5μg"),
    ],
)
def test_spellings_share_key(spellings):
    assert len(set(map(normalize_name, spellings))) == 1


def test_signs_comparators_digits_and_letters_distinguish_keys():
    names = [
        *("HER2", "HER2-", "HER2+", "HER2+/-", "HER3", "6 mm", "<6 mm", ">6 mm", "≤6 mm", "-6 mm", ".6 mm"),
        *("hepatitis", "hepatitis A", "hepatitis B", "1.5", "15", "1-5", "10⁹", "109", "5", "5%"),
        *("ER+ PR-", "ER- PR+", "IL-1α", "IL-1β", "(+)-limonene", "(-)-limonene", "protein S", "protein"),
    ]
    assert len(set(normalize_names(names))) == len(names)


def test_token_spans_index_original_text():
    text = "Is Behc\u0327et's < 6 mm, HER2-?"
    assert [(token.text, text[token.start : token.end]) for token in tokenize_name(text)] == [
        ("is", "Is"),
        ("behcet", "Behc\u0327et's"),
        ("<6", "< 6"),
        ("mm", "mm"),
        ("her2-", "HER2-"),
    ]


@given(st.lists(st.text("aS2.,-+<=() 'é⁹ﬁ_\0\u0301") | st.text(), max_size=20))
def test_key_is_join_of_tokens(texts):
    expected = [" ".join(token.text for token in tokenize_name(text)) for text in texts]
    assert normalize_names(texts).to_list() == list(map(normalize_name, texts)) == expected
