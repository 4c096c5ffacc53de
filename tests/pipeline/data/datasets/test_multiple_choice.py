import pytest

from pipeline.data.datasets.questions import QuestionSource, read_questions
from pipeline.errors import InputError

BLOOD_TYPES = ["O", "A", "B"]


@pytest.fixture
def read_records(write_file):
    def read_records(*records):
        rows = [
            {"id": index, "image": "a.png", "question": "Which?"} | row for index, row in enumerate(records)
        ]
        return read_questions(QuestionSource(format="table", path=write_file("q.json", rows))).rows

    return read_records


@pytest.mark.parametrize(
    "fields",
    [
        {"Choice A": " A:CT ", "Choice B": " B: MRI", "Choice C": "", "answer": "B"},
        {"option_A": "A. CT", "option_B": "B. MRI", "gt_answer": "mri"},
        {"option1": "CT", "option2": "MRI", "answer": 2},
        {"A": "CT", "B": "MRI", "answer": "(b)"},
        {"choices": ["(A) CT", "(B) MRI"], "answer": "B: MRI"},
        {"options": {"A": "CT", "B": "MRI"}, "answer": "B."},
        {"choices": "['CT', 'MRI']", "answer": "MRI"},
    ],
)
def test_choice_layouts(read_records, fields):
    row = read_records(fields).select("answer", "answers", "choices", "answer_type").row(0)
    assert row == ("MRI", ["MRI"], ["CT", "MRI"], "closed")


@pytest.mark.parametrize(
    "fields",
    [
        {"a": "E. coli", "b": "S. aureus", "c": "C. difficile"},
        {"choice_1": "1.5 cm", "choice_2": "2.5 cm"},
    ],
)
def test_text_that_resembles_label_is_kept(read_records, fields):
    choices = list(fields.values())
    assert read_records(fields | {"answer": choices[-1]}).select("answer", "choices").row(0) == (
        choices[-1],
        choices,
    )


@pytest.mark.parametrize(("unambiguous_answer", "expected"), [("C", "A"), ("O", "B")])
def test_ambiguous_answer_follows_other_rows(read_records, unambiguous_answer, expected):
    records = [{"choices": BLOOD_TYPES, "answer": answer} for answer in ("B", unambiguous_answer)]
    assert read_records(*records)["answer"][0] == expected


@pytest.mark.parametrize(
    ("choices", "answer", "message"),
    [
        (BLOOD_TYPES, "B", "both a choice and the label"),
        (["CT", "MRI"], "C", "not one of the choices"),
        (["CT", "MRI"], "A: MRI", "not one of the choices"),
        (["CT", "MRI"], 1, "not one of the choices"),
        (["CT"], "CT", "only one choice"),
        ("['CT' 'MRI']", "A", "not a list"),
    ],
)
def test_invalid_choice_raises(read_records, choices, answer, message):
    with pytest.raises(InputError, match=f"row 1: .*{message}"):
        read_records({"choices": choices, "answer": answer})
