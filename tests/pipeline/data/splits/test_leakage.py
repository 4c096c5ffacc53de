import polars as pl
import pytest

from pipeline.data.splits.folds import concat_folds
from pipeline.data.splits.leakage import audit_split
from tests.pipeline.data.images.image_factory import create_dataset

TRAIN_ROWS = [
    {"image": "a", "part": "train", "question": "Is the heart big?", "rewording": "size"},
    {"image": "b", "part": "validation", "question": "Which lung?", "answer": "The left"},
]


@pytest.mark.parametrize(
    ("row", "expected_flags"),
    [
        ({"image": "c", "question": "Is the heart big?", "rewording": "size"}, set()),
        ({"image": "c", "answer": "LEFT."}, set()),
        ({"image": "c", "answer": "right"}, {"unseen_answer"}),
        ({"image": "b", "question": "Is the heart big?"}, {"image_in_training"}),
        ({"image": "a#2"}, {"image_in_training"}),
        ({"image": "a", "rewording": "size"}, {"image_in_training", "question_in_training", "leaked"}),
        ({"image": "b#2", "question": "which lung"}, {"image_in_training", "question_in_training", "leaked"}),
    ],
)
def test_audit_row_flags(row, expected_flags):
    rows, images = create_dataset([*TRAIN_ROWS, {**row, "part": "test"}])
    (audit_row,) = audit_split(rows, images, images.clear()).rows.to_dicts()
    assert audit_row.pop("id") == "2"
    assert {name for name, flag in audit_row.items() if flag} == expected_flags


def test_audit_summary_counts():
    test_rows = [
        {"image": "a", "rewording": "size", "question_frame": "is the heart big"},
        {"image": "a", "rewording": "size"},
        {"image": "b#2", "question": "Which lung?"},
        {"image": "c", "answer": "no"},
        {"image": "c"},
    ]
    rows, images = create_dataset(TRAIN_ROWS + [{**row, "part": "test"} for row in test_rows])
    _, caption_images = create_dataset([{"image": name} for name in ("c#2", "c#3", "d", "missing")])
    assert audit_split(rows, images, caption_images).summary == {
        "test_questions": 5,
        "test_images": 3,
        "test_images_in_training": 2,
        "test_images_in_training_by_name": 1,
        "test_images_in_pretraining_sources": 1,
        "test_patients": None,
        "test_patients_in_training": None,
        "leaked_questions": 3,
        "reworded_questions": 2,
        "templated_questions": 1,
        "repeated_questions": 1,
        "unseen_answers": 1,
    }


def test_transfer_audit_matches_images_by_content():
    rows, images = create_dataset(
        [{"image": name, "part": "test", "question": "Which lung?"} for name in "xy"]
    )
    # "a" shares only its name with a training image, and "y" shares only its content.
    trained_on = create_dataset(TRAIN_ROWS)
    rows, images = (table.with_columns(image=table["image"].replace("x", "a")) for table in (rows, images))
    images = images.with_columns(signature=images["signature"].head(1).append(trained_on[1]["signature"][1:]))
    audit = audit_split(rows, images, images.clear(), trained_on)
    assert audit.rows["id", "image_in_training", "leaked", "unseen_answer"].rows() == [
        ("0", False, False, False),
        ("1", True, True, False),
    ]


def test_shared_patient_is_leaked():
    cells = [
        ("a", "train", "p1"), ("b", "validation", "p2"),
        ("c", "test", "p1"), ("c", "test", None),
        ("d", "test", "p2"), ("e", "test", "p3"), ("f", "test", None),
    ]  # fmt: skip
    rows, images = create_dataset(
        [dict(zip(("image", "part", "patient"), row, strict=True)) for row in cells]
    )
    audit = audit_split(rows, images, images.clear())
    assert audit.rows["leaked"].to_list() == [True, True, True, False, False]
    assert not audit.rows["question_in_training"].any()
    keys = ("test_patients", "test_patients_in_training", "leaked_questions")
    assert [audit.summary[key] for key in keys] == [3, 2, 3]


@pytest.mark.parametrize(("train_patient", "expected_count"), [("p1", 1), ("p2", 0), (None, None)])
def test_transfer_audit_counts_shared_patients(train_patient, expected_count):
    rows, images = create_dataset([{"image": "a", "part": "test", "patient": "p1"}])
    trained_on = create_dataset([{"image": "b", "part": "train", "patient": train_patient}])
    summary = audit_split(rows, images, images.clear(), trained_on).summary
    assert (summary["test_patients"], summary["test_patients_in_training"]) == (1, expected_count)


def test_any_valid_answer_counts_as_seen():
    rows, images = create_dataset([*TRAIN_ROWS, *[{"image": "c", "part": "test", "answer": "lung"}] * 2])
    answers = pl.Series([["yes"], ["The left"], ["lung", "Left."], ["lung", "right"]])
    audit = audit_split(rows.with_columns(answers=answers), images, images.clear())
    assert audit.rows["unseen_answer"].to_list() == [False, True]


def test_each_fold_is_audited_against_own_training_rows():
    patients = {"a": "p", "b": "q", "c": "q", "d": "r"}
    rows, images = create_dataset(
        [{"image": image, "patient": patient} for image, patient in patients.items()]
    )
    parts = [["test", "train", "train", "test"], ["train", "test", "train", "train"]]
    rows = concat_folds({fold: rows.with_columns(part=pl.Series(part)) for fold, part in enumerate(parts)})
    audit = audit_split(rows, images, images.clear())
    assert [summary["test_patients_in_training"] for summary in audit.summary["folds"]] == [0, 1]
    assert (audit.summary["test_patients"], audit.summary["test_images_in_training"]) == (3, 0)
    assert audit.rows.select("id", "fold", "leaked").rows() == [
        ("0", 0, False),
        ("3", 0, False),
        ("1", 1, True),
    ]
