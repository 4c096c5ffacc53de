import pytest

from pipeline.data.datasets.question_table import read_unlabeled_questions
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


@pytest.mark.parametrize(
    "prompt",
    [
        "Which? A)CT B)MRI C)PET",
        "Which? A)CT, B)MRI, C)PET",
        "Which? (a) CT, (b) MRI, or (c) PET",
        "<image>Which? Options: A: CT; B: MRI; C: PET",
        "Which?\nChoices:\n- A. CT\n- B. MRI\n- C. PET\n",
    ],
)
@pytest.mark.parametrize("answer", ["<answer> B </answer>", "The answer is B.", "mri"])
def test_inline_choices_are_parsed(read_records, prompt, answer):
    row = read_records({"question": prompt, "answer": answer}).select("question", "answer", "choices").row(0)
    assert row == ("Which?", "MRI", ["CT", "MRI", "PET"])


@pytest.mark.parametrize(
    ("prompt", "expected_question", "expected_choices"),
    [
        ("Which? A. S. aureus B. C. difficile", "Which?", ["S. aureus", "C. difficile"]),
        ("Which?\nA. Hepatitis B.\nB. Vitamin C. loss", "Which?", ["Hepatitis B.", "Vitamin C. loss"]),
        ("Which?\nA. CT\nB. MRI\nUse a letter.", "Which? Use a letter.", ["CT", "MRI"]),
        ("Which? A) CT B) MRI Answer briefly.", "Which? Answer briefly.", ["CT", "MRI"]),
    ],
)
def test_inline_choice_boundaries(read_records, prompt, expected_question, expected_choices):
    rows = read_records({"question": prompt, "answer": "B"})
    assert rows.select("question", "choices").row(0) == (expected_question, expected_choices)


@pytest.mark.parametrize(
    ("prompt", "answer"),
    [
        ("Which panel, (A) or (B), has the mass?", "B"),
        ("Is it hepatitis A. Or is it B. Decide.", "B"),
        ("What is abnormal? (A) Axial and (B) coronal views.", "A mass"),
        ("A. fumigatus or B. cereus?", "B. cereus"),
    ],
)
def test_labels_that_are_not_choices_stay_in_question(read_records, prompt, answer):
    rows = read_records({"question": prompt, "answer": answer})
    assert rows.select("question", "answer", "choices").row(0) == (prompt, answer, [])


@pytest.mark.parametrize(
    ("prompt", "answer", "message"),
    [
        ("Which? A) CT B) MRI", "C", "not one of the choices"),
        ("Which? A) CT B) MRI", "I would say B here", "not one of the choices"),
        ("Which? A. Hepatitis B. B. Cirrhosis", "A", 'label "B" twice'),
    ],
)
def test_invalid_inline_choices_raise(read_records, prompt, answer, message):
    with pytest.raises(InputError, match=f"row 1: .*{message}"):
        read_records({"question": prompt, "answer": answer})


def test_unlabeled_inline_question_matches_labeled_question(write_file):
    record = {"image": "a.png", "problem": "Which? A)CT, B)MRI"}
    table = write_file("labeled.json", [record | {"solution": "<answer> A </answer>"}])
    rows = read_questions(QuestionSource(format="table", path=table)).rows
    (question,) = read_unlabeled_questions(write_file("q.json", [record]))
    expected = (question.id, question.question, list(question.choices), "CT")
    assert rows.select("id", "question", "choices", "answer").row(0) == expected


@pytest.mark.parametrize(
    "extra_cells",
    [
        [{"options": "with contrast"}, {"options": ""}, {"options": "[1] see the note"}],
        [{"choices": "reader's own"}] * 3,
        [{"choices": {"window": "lung", "phase": "late"}}] * 3,
        [{"options": ["contrast"]}, {"options": ["contrast", "supine"]}, {"options": []}],
        [{"options": {"window": {"level": 40}}}] * 3,
        [{"A": "1.5", "B": "2.5"}, {"A": "1.5", "B": ""}, {"A": "4", "B": "7"}],
        [{"A": "yes", "B": "no"}, {"A": "Liver", "B": "liver"}, {"A": "2", "B": "2"}],  # two raters
    ],
)
def test_unrelated_columns_are_not_choices(read_records, extra_cells):
    records = [{"answer": answer} for answer in ("yes", "Liver", "2")]
    extended_records = [record | cells for record, cells in zip(records, extra_cells, strict=True)]
    assert read_records(*extended_records).equals(read_records(*records))


def test_labeled_text_in_options_column_is_parsed(read_records):
    rows = read_records({"options": "A) CT B) MRI", "answer": "B"})
    assert rows.select("answer", "choices").row(0) == ("MRI", ["CT", "MRI"])


def test_invalid_row_raises_if_other_rows_are_multiple_choice(read_records):
    records = [{"A": "CT", "B": "MRI", "answer": answer} for answer in ("A", "MRI", "PET")]
    with pytest.raises(InputError, match=r"row 3: .*not one of the choices"):
        read_records(*records)
