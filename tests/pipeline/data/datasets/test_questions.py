import polars as pl
import pytest
from pydantic import ValidationError

from pipeline.data.datasets.questions import QuestionSource, list_question_files, read_questions
from pipeline.errors import InputError


def read_source(format_name, path, **settings):
    return read_questions(QuestionSource(format=format_name, path=path, **settings))


def create_slake_row(qid, **fields):
    defaults = {
        "img_name": "xmlab1/source.jpg",
        "question": "Which organ?",
        "answer": "Liver",
        "q_lang": "en",
    }
    return {"qid": qid, "answer_type": "OPEN", "content_type": "Organ"} | defaults | fields


def create_vqa_rad_row(qid, question, phrase_type="freeform", **fields):
    defaults = {
        "image_name": "synpic1.jpg",
        "answer": "Yes",
        "answer_type": "CLOSED",
        "question_type": "PRES",
    }
    return {"qid": qid, "question": question, "phrase_type": phrase_type} | defaults | fields


@pytest.mark.parametrize("validation_file_name", ["validate.json", "validation.json"])
def test_slake_keeps_english_rows_without_image_or_answer(
    tmp_path, write_file, create_png, validation_file_name
):
    write_file("imgs/xmlab1/source.jpg", create_png())
    write_file(
        "train.json",
        [
            create_slake_row(10, answer=""),
            create_slake_row(11, q_lang="zh"),
            create_slake_row(9, content_type="KG"),
        ],
    )
    write_file(validation_file_name, [create_slake_row(20, img_name="xmlab0/source.jpg")])
    write_file("test.json", [create_slake_row(30, answer_type="CLOSED")])
    questions = read_source("slake", tmp_path)
    assert questions.rows.select("id", "part", "answer", "answer_type", "content_type").rows() == [
        ("9", "train", "Liver", "open", "Knowledge"),
        ("10", "train", "", "open", "Organ"),
        ("20", "validation", "Liver", "open", "Organ"),
        ("30", "test", "Liver", "closed", "Organ"),
    ]
    assert not questions.rows["answer_type_inferred"].any()
    assert questions.images["problem"].to_list() == ["missing", None]


def test_slake_fact_is_triple_tail_or_answer(tmp_path, write_file, create_png):
    write_file("imgs/xmlab1/source.jpg", create_png())
    rows = [
        create_slake_row(1, content_type="KG", triple=["vhead", "can", "detoxicate"]),
        create_slake_row(2, content_type="KG", triple=["vhead", "effect", "ktail"], answer="Breathe"),
        create_slake_row(3, triple=["vhead", "_", "_"]),
    ]
    write_file("train.json", rows)
    assert read_source("slake", tmp_path).rows["fact"].to_list() == ["detoxicate", "Breathe", None]


def test_slake_requires_extracted_archive(tmp_path, write_file):
    write_file("train.json", [create_slake_row(1)])
    write_file("imgs.zip", b"PK")
    with pytest.raises(InputError, match=r"unzip .*imgs\.zip"):
        list_question_files(QuestionSource(format="slake", path=tmp_path))


@pytest.fixture
def vqa_rad_directory(tmp_path, write_file, create_png):
    """Create a VQA-RAD directory in which two rows have the same `question_frame` but different answers."""
    question_frame = "Is/Are there a mass?"

    def create_link_fields(rewording_id, question_frame=question_frame):
        return {"qid_linked_id": rewording_id, "question_frame": question_frame, "image_case_url": "case-1"}

    write_file("VQA_RAD Image Folder/synpic1.jpg", create_png())
    official_rows = [
        create_vqa_rad_row(
            "0",
            "Any mass?",
            "test_freeform",
            answer_type="CLOSED ",
            question_type="PRSE",
            **create_link_fields("a"),
        ),
        create_vqa_rad_row(
            1, "Mass on the left?", answer="No", question_type="POS, PRES", **create_link_fields("b")
        ),
        create_vqa_rad_row(
            2,
            "How many?",
            "para",
            answer=2,
            answer_type="OPEN",
            question_type="COUNT",
            **create_link_fields("c", "NULL"),
        ),
    ]
    write_file("VQA_RAD Dataset Public.json", official_rows)
    write_file(
        "trainset.json",
        [
            create_vqa_rad_row(1, f"{question_frame} ", "frame"),
            create_vqa_rad_row(2, question_frame, "frame", answer="No"),
            create_vqa_rad_row(3, "How many?", answer=2),
        ],
    )
    write_file("testset.json", [create_vqa_rad_row(4, "Any mass?")])
    return tmp_path


def test_vqa_rad_normalizes_labels(vqa_rad_directory):
    rows = read_source("vqa_rad", vqa_rad_directory).rows.filter(edition="official")
    assert rows.select("id", "part", "answer", "answer_type", "content_type", "patient").rows() == [
        ("0", "test", "Yes", "closed", "Presence", "case-1"),
        ("1", "train", "No", "closed", "Position", "case-1"),
        ("2", "train", "2", "open", "Count", "case-1"),
    ]


def test_mevf_rows_inherit_official_ids(vqa_rad_directory):
    rows = read_source("vqa_rad", vqa_rad_directory).rows.filter(edition="mevf")
    assert rows.select("part", "rewording").rows() == [
        ("train", "a"),
        ("train", "b"),
        ("train", "c"),
        ("test", "a"),
    ]
    assert rows.filter(part="test")["question_frame"].item() == rows["question"][0]
    assert set(rows["patient"]) == {"case-1"}


def test_mevf_without_official_file_warns(vqa_rad_directory, caplog):
    (vqa_rad_directory / "VQA_RAD Dataset Public.json").unlink()
    rows = read_source("vqa_rad", vqa_rad_directory).rows
    assert rows.select("edition", "rewording").rows() == [("mevf", None)] * 4
    assert "leak audit" in caplog.text


@pytest.mark.parametrize(("test_qid", "expected_ids"), [(2, ["1", "2"]), (1, ["test-1", "validation-1"])])
def test_ovqa_ids_are_unique_across_files(tmp_path, write_file, create_png, test_qid, expected_ids):
    row = {
        "image_name": "a.jpg",
        "question": "Is it broken?",
        "answer": "no",
        "question_type": "attribute_other",
    }
    write_file("img/a.jpg", create_png())
    write_file("valset.json", [row | {"qid": 1}])
    write_file("testset.json", [row | {"qid": test_qid}])
    rows = read_source("ovqa", tmp_path).rows
    assert rows["id"].to_list() == expected_ids
    assert rows.filter(pl.col("part") == "test")["content_type"].to_list() == ["Attribute other"]


def test_list_question_files_returns_tables_and_image_directory(vqa_rad_directory, write_file):
    write_file("Readme.docx", b"")
    names = [
        path.name for path in list_question_files(QuestionSource(format="vqa_rad", path=vqa_rad_directory))
    ]
    assert names == ["VQA_RAD Dataset Public.json", "trainset.json", "testset.json", "VQA_RAD Image Folder"]


@pytest.mark.parametrize("format_name", ["slake", "vqa_rad", "ovqa", "table"])
def test_directory_without_questions_raises(tmp_path, format_name):
    with pytest.raises(InputError, match="Set `path`"):
        list_question_files(QuestionSource(format=format_name, path=tmp_path))
    with pytest.raises(InputError, match="no such file or directory"):
        list_question_files(QuestionSource(format=format_name, path=tmp_path / "missing"))


def test_question_whitespace_and_unicode_are_normalized(tmp_path, write_file, create_png):
    write_file("imgs/xmlab1/source.jpg", create_png())
    write_file("train.json", [create_slake_row(1, question="Is\u00a0it \tSjo\u0308gren?\0")])
    assert read_source("slake", tmp_path).rows["question"].to_list() == ["Is it Sjögren?"]


def test_unknown_format_and_inapplicable_settings_raise():
    with pytest.raises(ValidationError, match=r"unknown format 'slak'. Choose from .*slake"):
        QuestionSource(format="slak", path="slake")
    with pytest.raises(ValidationError, match="`public` is only for the format table"):
        QuestionSource(format="slake", path="slake", public=True)
