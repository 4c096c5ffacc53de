import io

import polars as pl
import pytest
from PIL import Image

from pipeline.data.datasets.boxes import BOX_SCHEMA
from pipeline.data.datasets.questions import QuestionSource, read_questions

ROW = {"image": "a.png", "question": "Which organ?", "answer": "Liver"}
LIVER_BOX = {"Liver": [8, 6, 16, 12]}  # on a 32 × 24 image
EXPECTED_ROW = ("a.png", "Liver", 0.25, 0.25, 0.75, 0.75)


@pytest.fixture(autouse=True)
def write_image(write_file, create_png):
    write_file("a.png", create_png())


def read_boxes(path):
    return read_questions(QuestionSource(format="table", path=path)).boxes


def test_slake_detections_become_fractions(write_file, create_png, tmp_path):
    row = {"question": "Which organ?", "answer": "Liver", "q_lang": "en"}
    write_file("train.json", [row | {"qid": name, "img_name": f"{name}/source.png"} for name in "xyz"])
    for name in "xyz":
        write_file(f"imgs/{name}/source.png", create_png())
    write_file("imgs/x/detection.json", [LIVER_BOX, {"Liver": [16, 0, 17, 24]}])
    write_file("imgs/y/detection.json", "[{")
    assert read_questions(QuestionSource(format="slake", path=tmp_path)).boxes.rows() == [
        ("x/source.png", *EXPECTED_ROW[1:]),
        ("x/source.png", "Liver", 0.5, 0, 1, 1),
    ]


def test_csv_boxes_are_deduplicated(write_file):
    lines = ["image,question,answer,boxes", "a.png,Why?,No,"]
    lines += [f'a.png,{question},No,"[{LIVER_BOX}]"' for question in ("What?", "Where?")]
    assert read_boxes(write_file("table.csv", "\n".join(lines))).rows() == [EXPECTED_ROW]


def test_boxes_refer_to_exif_rotated_image(write_file):
    buffer, exif = io.BytesIO(), Image.Exif()
    exif[0x0112] = 6  # Orientation: rotate by 90 degrees
    Image.new("L", (24, 32)).save(buffer, "PNG", exif=exif)
    write_file("a.png", buffer.getvalue())
    assert read_boxes(write_file("table.json", [ROW | {"boxes": LIVER_BOX}])).rows() == [EXPECTED_ROW]


@pytest.mark.parametrize(
    "content", ["liver", [[8, 6, 16, 12]], {"a": [8, 6, 30, 20]}, {"a": [0.1, 0.1, 0.5, 0.5]}, {"a": [1, 2]}]
)
def test_invalid_box_is_skipped_with_warning(write_file, caplog, content):
    path = write_file("table.json", [ROW | {"boxes": LIVER_BOX}, ROW | {"boxes": content}])
    assert read_boxes(path).rows() == [EXPECTED_ROW]
    assert "table.json: row 2" in caplog.text


def test_table_without_boxes_has_empty_typed_table(write_file):
    boxes = read_boxes(write_file("table.json", [ROW]))
    assert (boxes.height, boxes.schema) == (0, pl.Schema(BOX_SCHEMA))
