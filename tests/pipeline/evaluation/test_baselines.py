import polars as pl

from pipeline.evaluation.baselines import predict_from_question_only, shuffle_images


def test_question_only_predicts_most_frequent_answer():
    training_rows = pl.DataFrame(
        {
            "question": ["Side?", "side", "Side?", "CT?", "CT?", "MRI?"],
            "answer": ["left", "Left", "right", "no", "no", "no"],
        }
    )
    rows = pl.DataFrame({"question": ["SIDE?", "New?"]})
    assert predict_from_question_only(training_rows, rows) == ["left", "no"]


def test_shuffle_images_changes_every_image():
    rows = pl.DataFrame({"image": list("aabcdd")})
    assert (shuffle_images(rows)["image"] != rows["image"]).all()


def test_question_only_counts_all_valid_answers_and_predicts_a_choice():
    answers = [["left", "both"], ["right", "both"], ["right", "both"]]
    training_rows = pl.DataFrame(
        {"question": "Side?", "answer": ["left", "right", "right"], "answers": answers}
    )
    rows = pl.DataFrame({"question": "Side?", "choices": [[], ["Neither", "Left"]]})
    assert predict_from_question_only(training_rows, rows) == ["both", "left"]
