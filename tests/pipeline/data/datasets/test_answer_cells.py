import polars as pl
import pytest

from pipeline.data.accuracy import compute_exact_match
from pipeline.data.datasets.questions import QuestionSource, read_questions
from pipeline.errors import InputError


@pytest.fixture(params=["json", "csv"])
def read_answers(request, write_file):
    """Return a function that reads a table of answers. In CSV, a list is written as pandas writes it."""

    def read_answers(*answers, column="answer", question="What?", **settings):
        records = [
            {"id": index, "image": "a.png", "question": question, column: answer}
            for index, answer in enumerate(answers)
        ]
        if request.param == "csv":
            records = pl.DataFrame([row | {column: str(row[column])} for row in records]).write_csv()
        path = write_file(f"q.{request.param}", records)
        return read_questions(QuestionSource(format="table", path=path, **settings)).rows

    return read_answers


def score_predictions(rows, *predictions):
    return [compute_exact_match(rows, [prediction]).item() for prediction in predictions]


@pytest.mark.parametrize("answer", [["edema", "mass"], []])
def test_ambiguous_list_raises(read_answers, answer):
    with pytest.raises(InputError, match=r'(row 2|line 3): "answer" is a list.*`answer_lists`'):
        read_answers("yes", answer)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"answer_lists": "any"}, [True, False]),
        ({"column": "answers"}, [True, False]),
        ({"answer_lists": "all"}, [False, True]),
        ({"column": "answers", "answer_lists": "all"}, [False, True]),
    ],
)
def test_answer_lists_selects_alternatives_or_set(read_answers, settings, expected):
    assert (
        score_predictions(read_answers(["edema", "mass"], **settings), "mass", "Mass and edema") == expected
    )


def test_set_has_one_training_target_in_any_order(read_answers):
    rows = read_answers(["mass", "edema"], ["edema", "mass", "edema"], [], ["yes"], "", answer_lists="all")
    assert rows["answer"].to_list() == ["edema, mass", "edema, mass", "none", "yes", ""]
    assert rows["answer_type"][3] == "closed"


def test_separator_delimits_set(read_answers):
    rows = read_answers("polyp;clip", answer_lists="all", answer_separator=";")
    assert score_predictions(rows, "polyp; clip", "clip, polyp", "clip") == [True, True, False]


def test_set_of_choices_matches_labels_and_texts(read_answers):
    rows = read_answers(["C", "A"], question="Which? A)CT B)MRI C)PET", answer_lists="all")
    assert rows.select("question", "answer", "choices", "answer_type").row(0) == (
        ("Which? A) CT B) MRI C) PET", "CT, PET", [], "closed")
    )
    assert score_predictions(rows, "C, A", "PET and CT", "A", "A, B") == [True, True, False, False]


@pytest.mark.parametrize(
    "answer",
    [
        "<answer> Spleen </answer>",
        "<think>Not <answer>liver</answer>.</think>\n<ANSWER>Spleen</ANSWER>",
        "<think>It is on the left.</think>Spleen",
        "<answer>Spleen",
        "<|begin_of_box|>Spleen<|end_of_box|>",
        r"So it is \boxed{\text{Spleen}}.",
    ],
)
def test_answer_markup_is_removed(read_answers, answer):
    assert read_answers(answer)["answers"].to_list() == [["Spleen"]]


def test_conflicting_answer_tags_raise(read_answers):
    with pytest.raises(InputError, match="several different tagged answers"):
        read_answers("<answer>Liver</answer> <answer>Spleen</answer>")
