import csv
import io
import json
from pathlib import Path

import polars as pl
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from PIL import Image
from pydantic import ValidationError

from pipeline.data.datasets import user_table
from pipeline.data.datasets.question_table import read_unlabeled_questions
from pipeline.data.datasets.questions import (
    QuestionSource,
    infer_answer_type,
    list_question_files,
    read_questions,
)
from pipeline.data.images.image_io import load_image, load_indexed_image
from pipeline.errors import InputError

HEADER = "image,question,answer\n"
PLAIN_CSV = (
    "image,question,answer,answer_type,content_type,split,patient\n"
    'scans/a.png,"Left, or right?",Left,closed,Position,train,007\n'
    "scans/b.png,Which organ is enlarged?,None,,Organ,validation,008\n"
    "scans/b.png,Which organ is largest?,Liver,open,Organ,test,008\n"
)


def read_table(path, **settings):
    return read_questions(QuestionSource(format="table", path=path, **settings))


def test_excel_csv_matches_plain_csv(write_file):
    excel_csv = (
        "\ufeffQuestions, answers and images;;;;;;;\r\n;;;;;;;\r\n"
        'Image;QUESTION ;Answer;Answer Type;Content Type;Split;Patient ID;"Notes;\nmisc";\r\n'
        "scans\\a.png;Left,\u00a0or right?; Left ;CLOSED;Position;Train;007;;\r\n;;;;;;;\r\n\r\n"
        "./scans/b.png;Which organ is enlarged?;None;;Organ;Val;008;;\r\n"
        "scans/b.png;Which organ is largest?;Liver;Open;organ;TEST;008;;\r\n"
    )
    expected = read_table(write_file("plain.csv", PLAIN_CSV)).rows
    assert read_table(write_file("excel.CSV", excel_csv)).rows.equals(expected)
    assert expected.sort("part").drop("id", "question", "question_frame", "edition").row(2, named=True) == {
        "image": "scans/b.png",
        "answer": "None",
        "answers": ["None"],
        "choices": [],
        "answer_type": "open",
        "answer_type_inferred": True,
        "content_type": "Organ",
        "part": "validation",
        "rewording": None,
        "patient": "8",
        "fact": None,
    }


def test_all_file_formats_give_equal_rows(tmp_path, write_file):
    csv_file = write_file("q.csv", PLAIN_CSV)
    dataframe = pl.read_csv(csv_file, infer_schema=False)
    dataframe.write_csv(tmp_path / "q.tsv", separator="\t")
    dataframe.write_json(tmp_path / "q.json")
    dataframe.write_ndjson(tmp_path / "q.jsonl")
    dataframe.write_parquet(tmp_path / "q.parquet")
    for name in ("q.tsv", "q.json", "q.jsonl", "q.parquet"):
        assert read_table(tmp_path / name).rows.equals(read_table(csv_file).rows), name


@given(
    answers=st.lists(st.text(st.sampled_from("ab ,;|\t\"'\n\\é肝")), min_size=1, max_size=5),
    delimiter=st.sampled_from(",;\t|"),
    rng=st.randoms(),
)
def test_csv_round_trip_is_independent_of_delimiter_and_row_order(tmp_path_factory, answers, delimiter, rng):
    # With these delimiters, a quoted multiline cell can be indistinguishable from unquoted rows.
    assume(delimiter in ",;" or not any(delimiter in answer and "\n" in answer for answer in answers))
    directory = tmp_path_factory.mktemp("table")
    rows = [{"image": "a.png", "question": "What?", "answer": answer} for answer in answers]
    (directory / "q.json").write_text(json.dumps(rows))
    rng.shuffle(rows)
    with (directory / "q.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, ["answer", "image", "question"], delimiter=delimiter)
        writer.writeheader()
        writer.writerows(rows)
    csv_rows = read_table(directory / "q.csv").rows
    assert sorted(csv_rows["answer"]) == sorted(answer.strip() for answer in answers)
    assert csv_rows.equals(read_table(directory / "q.json").rows)


@pytest.mark.parametrize(
    ("question", "answer", "expected"),
    [
        ("Is there a mass?", "Yes.", "closed"),
        ("Is this a CT or an MRI?", "mri", "closed"),
        ("Which organ is on the left or right of the liver?", "Spleen", "open"),
        ("Where is the left kidney?", "left", "open"),
        ("What is abnormal?", "No finding", "open"),
    ],
)
def test_infer_answer_type(question, answer, expected):
    assert infer_answer_type(question, answer) == expected


def test_mapped_columns_are_read_and_required(write_file):
    table = write_file("q.csv", "No,File,Q,A\n5,a.png,Which side?,Left\n")
    columns = {"id": "no", "image": "file", "question": "q", "answer": "a"}
    assert read_table(table, columns=columns).rows.select("id", "answer").rows() == [("5", "Left")]
    with pytest.raises(InputError, match='no column named "MRN"; found No, File, Q, A'):
        read_table(table, columns=columns | {"patient": "MRN"})


@pytest.fixture
def hub_directory(tmp_path, create_png):
    (tmp_path / "data").mkdir()
    for split, seeds in {"train": [1, 1, 2], "test": [2]}.items():
        rows = [
            {"image": {"bytes": create_png(seed), "path": None}, "question": split, "answer": seed}
            for seed in seeds
        ]
        pl.DataFrame(rows).write_parquet(tmp_path / f"data/{split}-00000-of-00001.parquet")
    return tmp_path


def test_hub_shards_give_splits_and_deduplicated_images(hub_directory, create_png):
    questions = read_table(hub_directory)
    assert sorted(questions.rows["part"]) == ["test", "train", "train", "train"]
    assert len(questions.images) == 2
    for row in questions.rows.join(questions.images, on="image").iter_rows(named=True):
        assert load_indexed_image(row) == load_image(create_png(int(row["answer"])))


def test_embedded_images_above_limit_raise(hub_directory, create_png, monkeypatch):
    monkeypatch.setattr(user_table, "MAX_EMBEDDED_BYTES", len(create_png(1)) + len(create_png(2)))
    assert len(read_table(hub_directory).rows) == 4
    monkeypatch.setattr(user_table, "MAX_EMBEDDED_BYTES", len(create_png(1)))
    with pytest.raises(InputError, match="Save them as files"):
        read_table(hub_directory)


def test_frame_column_selects_frame(write_file):
    buffer = io.BytesIO()
    Image.new("L", (8, 8), 10).save(buffer, "TIFF", save_all=True, append_images=[Image.new("L", (8, 8), 99)])
    write_file("s.tif", buffer.getvalue())
    table = write_file("q.csv", "image,frame,question,answer\ns.tif,1.0,What?,a\ns.tif,,What?,b\n")
    without_frame, second_frame = read_table(table).images.iter_rows(named=True)
    assert "2 frames" in without_frame["problem"]
    assert load_indexed_image(second_frame).getpixel((0, 0)) == (99, 99, 99)


@pytest.mark.parametrize(
    "image", ["../a.png", "x/../../a.png", "..\\a.png", "C:\\a.png", "{outside_path}", "."]
)
def test_image_path_outside_directory_raises(write_file, create_png, image):
    outside_path = write_file("a.png", create_png())
    table = write_file("data/q.csv", f"{HEADER}{image.format(outside_path=outside_path)},What?,a\n")
    with pytest.raises(InputError, match=r"q\.csv: line 2: the image .* is outside"):
        read_table(table)


def test_symlinks_are_followed_and_paths_stay_relative(tmp_path, write_file, create_png, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_file("data/q.csv", f"{HEADER}a.png,What?,a\n{tmp_path}/data/a.png,Where?,b\n")
    (tmp_path / "data/a.png").symlink_to(write_file("blobs/3f2a", create_png()))
    assert read_table(Path("data/q.csv")).images.select("path", "problem").rows() == [("data/a.png", None)]


def test_list_question_files_returns_only_referenced_images(tmp_path, write_file, create_png):
    table, image = (
        write_file("q.csv", f"{HEADER}a.png,What?,a\nmissing.png,What?,b\n"),
        write_file("scans/a.png", create_png()),
    )
    write_file("scans/unused.png", create_png())
    assert list_question_files(QuestionSource(format="table", path=table, images=tmp_path / "scans")) == [
        table,
        image,
    ]
    with pytest.raises(InputError, match=r"none of its 2 images was found.*Set `images`"):
        list_question_files(QuestionSource(format="table", path=table))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("q.csv", HEADER, "contains no questions"),
        ("q.csv", f"{HEADER}a.png,,a\n", 'line 2: "question" is empty'),
        ("q.csv", f"{HEADER},What?,a\n", 'line 2: "image" is empty'),
        ("q.csv", f"split,{HEADER}tset,a.png,What?,a\n", 'line 2: "split" is "tset". Use one of: train'),
        (
            "q.csv",
            f"id,{HEADER}1,a.png,What?,a\n1,b.png,What?,b\n",
            'line 3: duplicate id "1", first used in .* line 2',
        ),
        ("q.csv", f"id,{HEADER},a.png,What?,a\n", 'line 2: "id" is empty'),
        ("q.csv", f"{HEADER}a.png,<image>,a\n", 'line 2: "question" is empty'),
        ("q.txt", "a|organ|What?|liver\n", "if the file has no header, their positions"),
        ("q.csv", "image,conversations\na.png,What?\n", 'line 2: "conversations" is not a list'),
        ("q.json", [{"image": "a.png", "conversations": ["What?"]}], "row 1: .* is not a conversation"),
        ("q.csv", f"frame,{HEADER}-1,a.png,What?,a\n", 'line 2: "frame" is "-1"'),
    ],
)
def test_invalid_row_error_names_file_and_line(write_file, name, content, message):
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        read_table(write_file(name, content))


def test_table_is_private_unless_public():
    assert QuestionSource(format="table", path="q.csv").private
    assert not QuestionSource(format="table", path="q.csv", public=True).private
    assert not QuestionSource(format="slake", path="slake").private


@pytest.mark.parametrize("column", ["MRN", "subject_id", "PatientID", "Patient No."])
def test_patient_column_aliases(write_file, column):
    assert (
        read_table(write_file("q.csv", f"{column},{HEADER}P3,a.png,What?,a\n")).rows["patient"].item() == "p3"
    )


def test_patient_ids_are_canonical(write_file):
    patient_ids = ["Ab12", " aB12 ", "40", "40.0", "040", "4 000", "", "N/A", "#REF!"]
    lines = [f"{index},{patient_id},a.png,What?,a\n" for index, patient_id in enumerate(patient_ids)]
    rows = read_table(write_file("q.csv", f"id,patient,{HEADER}{''.join(lines)}")).rows
    assert rows["patient"].to_list() == ["ab12", "ab12", "40", "40", "40", "4000", None, None, None]


def test_float_ids_are_integers(write_file):
    rows = read_table(write_file("q.csv", f"id,rewording,{HEADER}310.0,4.0,a.png,What?,a\n")).rows
    assert rows.select("id", "rewording").row(0) == ("310", "4")


@pytest.mark.parametrize("prefix", ["", "data/"])
def test_imagefolder_resolves_images_per_split(tmp_path, write_file, create_png, prefix):
    write_file("dataset_infos.json", {})
    for seed, split in enumerate(["train", "val"]):
        write_file(f"{prefix}{split}/metadata.csv", "file_name,question,answer\nscan.png,What?,a\n")
        write_file(f"{prefix}{split}/scan.png", create_png(seed))
    questions = read_table(tmp_path)
    assert questions.rows.sort("part").select("image", "part").rows() == [
        (f"{prefix}train/scan.png", "train"),
        (f"{prefix}val/scan.png", "validation"),
    ]
    assert questions.images["digest"].drop_nulls().n_unique() == 2
    assert len(list_question_files(QuestionSource(format="table", path=tmp_path))) == 4


def test_imagefolder_with_one_table_takes_split_from_image_directory(tmp_path, write_file):
    write_file("metadata.csv", "file_name,question,answer\ntest/scan.png,What?,a\n")
    assert read_table(tmp_path).rows["part"].item() == "test"


@pytest.mark.parametrize(
    ("stem", "expected"),
    [
        ("valset", "validation"),
        ("vqaTrain", "train"),
        ("testdata", "test"),
        ("latest", None),
        ("train_val", None),
    ],
)
def test_split_is_inferred_from_file_name(tmp_path, write_file, stem, expected):
    write_file(f"{stem}.csv", f"{HEADER}a.png,What?,a\n")
    assert read_table(tmp_path).rows["part"].item() == expected


@pytest.mark.parametrize("header", ["", "Image|Question|Answer\n"])
def test_headerless_table_with_extensionless_images_and_separator(write_file, create_png, header):
    image = write_file("scan.1.PNG", create_png())
    table = write_file("q.txt", f"{header}scan.1|Left, right, or both?|left # left side#left\n")
    settings = {"columns": {"image": 1, "question": 2, "answer": 3}, "answer_separator": "#"}
    questions = read_table(table, **settings)
    assert questions.rows.select("answer", "answers").rows() == [("left", ["left", "left side"])]
    assert questions.images.select("path", "problem").rows() == [(str(image), None)]
    assert list_question_files(QuestionSource(format="table", path=table, **settings)) == [table, image]


def test_ambiguous_extensionless_image_raises(write_file):
    write_file("scan.png", b"")
    write_file("scan.dcm", b"")
    with pytest.raises(InputError, match=r"line 2: .* matches scan\.png and scan\.dcm"):
        read_table(write_file("q.csv", f"{HEADER}scan,What?,a\n"))


@pytest.mark.parametrize(
    ("columns", "message"), [({"image": 0}, "count from 1"), ({"image": 1, "answer": "a"}, "either")]
)
def test_invalid_column_positions_raise(columns, message):
    with pytest.raises(ValidationError, match=message):
        QuestionSource(format="table", path="q.csv", columns=columns)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"answers": ["CT", "CT scan", "CT"]}, ["CT", "CT scan"]),
        ({"answers": [{"answer": "CT"}, {"answer": 2}]}, ["CT", "2"]),
        ({"answers": "['CT', 'CT scan']"}, ["CT", "CT scan"]),
        ({"answer": "CT", "answers": ["CT", "MRI"]}, ["CT"]),
        ({"answer": "[1, 2]#3"}, ["[1, 2]#3"]),
        ({"answers": []}, []),
        ({"answer": ["CT"]}, ["CT"]),
    ],
)
def test_valid_answers(write_file, fields, expected):
    rows = read_table(write_file("q.json", [{"image": "a.png", "question": "What?"} | fields])).rows
    assert rows.select("answer", "answers").row(0) == (expected[0] if expected else "", expected)


@pytest.mark.parametrize(
    ("column", "role_key", "text_key", "roles"),
    [
        ("conversations", "from", "value", ["human", "gpt"]),
        ("messages", "role", "content", ["user", "assistant"]),
    ],
)
def test_conversation_gives_one_row_per_turn(write_file, column, role_key, text_key, roles):
    texts = ["Be brief.", "<image>\nWhich plane?", "Axial", "Any mass? <image>", "No"]
    messages = [
        {role_key: role, text_key: text} for role, text in zip(["system", *roles * 2], texts, strict=True)
    ]
    rows = read_table(write_file("q.json", [{"id": "x", "image": "a.png", column: messages}])).rows
    assert rows.select("id", "question", "answer").rows() == [
        ("x-1", "Which plane?", "Axial"),
        ("x-2", "Any mass?", "No"),
    ]


def test_image_token_is_removed(write_file):
    assert (
        read_table(write_file("q.csv", f"{HEADER}a.png,<image> What?,a\n")).rows["question"].item() == "What?"
    )


@given(
    st.lists(
        st.tuples(*map(st.sampled_from, (["a.png", "./b.png"], ["What?", "<image> Why?"], "xy"))), min_size=1
    )
)
def test_unlabeled_questions_have_dataset_ids(tmp_path_factory, rows):
    path = tmp_path_factory.mktemp("table") / "q.csv"
    path.write_text(HEADER + "".join(",".join(row) + "\n" for row in rows))
    questions = read_unlabeled_questions(path)
    actual = {
        (question_record.id, question_record.image.key, question_record.question, row[2])
        for question_record, row in zip(questions, rows, strict=True)
    }
    assert actual == set(read_table(path).rows.select("id", "image", "question", "answer").rows())


def test_unlabeled_questions_need_no_labels(write_file):
    labeled_table = write_file("labeled.csv", f"option_a,option_b,{HEADER}CT,MRI,a.png,What?,B\n")
    table = write_file("q.csv", "option_a,option_b,image,question,split\nCT,MRI,a.png,What?,holdout\n")
    (question,) = read_unlabeled_questions(table)
    assert (question.id, question.choices) == (read_table(labeled_table).rows["id"].item(), ("CT", "MRI"))
    assert str(question.row) == f"{table}: line 2"
