"""Properties of all dataset formats."""

import json
import shutil
import subprocess
import sys

import pytest

from pipeline.data.datasets.captions import CaptionSource, read_captions
from pipeline.data.datasets.questions import QuestionSource, read_questions

QUESTION = {"qid": 1, "question": "Which organ?", "answer": "Liver"}
# Format: annotation file, its content, image file.
QUESTION_LAYOUTS = {
    "slake": ("train.json", [QUESTION | {"img_name": "a.jpg", "q_lang": "en"}], "imgs/a.jpg"),
    "ovqa": ("trainset.json", [QUESTION | {"image_name": "a.jpg"}], "img/a.jpg"),
    "vqa_rad": ("trainset.json", [QUESTION | {"image_name": "a.jpg", "phrase_type": "para"}], "images/a.jpg"),
    "table": ("train.json", [QUESTION | {"image": "scans/a.jpg"}], "scans/a.jpg"),
}
CAPTION_LAYOUTS = {
    "roco": ("data/train/radiology/captions.txt", "a\tHead CT\n", "data/train/radiology/images/a.jpg"),
    "rocov2": ("train_captions.csv", "ID,Caption\na,Head CT\n", "train/a.jpg"),
    "medicat": (
        "figures.jsonl",
        {"pdf_hash": "a", "fig_uri": "1.jpg", "s2_caption": "Head CT", "radiology": True},
        "figures/a_1.jpg",
    ),
    "table": ("captions.csv", "image,caption\na.jpg,Head CT\n", "a.jpg"),
}
NEW_FORMAT_MODULE = """
from .question_reader import QuestionReader


class ExampleReader(QuestionReader):
    format = "example"

    @staticmethod
    def matches_directory(directory):
        return (directory / "example.txt").is_file()

    def list_files(self):
        return [self.source.path / "example.txt"]

    def iter_records(self):
        return iter([])
"""
NEW_FORMAT_SCRIPT = """
import json, pathlib
from pipeline.data.datasets.discovery import discover_datasets
from pipeline.data.datasets.questions import QuestionSource, list_question_files

entry = discover_datasets(pathlib.Path("datasets")).datasets["example"]
print(json.dumps([path.name for path in list_question_files(QuestionSource(**entry))]))
"""


@pytest.mark.parametrize("image_is_corrupt", [False, True])
@pytest.mark.parametrize(
    ("source_class", "read_dataset", "format_name", "layout"),
    [(QuestionSource, read_questions, *entry) for entry in QUESTION_LAYOUTS.items()]
    + [(CaptionSource, read_captions, *entry) for entry in CAPTION_LAYOUTS.items()],
)
def test_only_image_path_depends_on_directory(
    tmp_path, write_file, create_png, source_class, read_dataset, format_name, layout, image_is_corrupt
):
    annotation_file, content, image_file = layout
    write_file(f"original/{annotation_file}", content)
    write_file(f"original/{image_file}", create_png()[: 100 if image_is_corrupt else None])
    original_dataset = read_dataset(source_class(format=format_name, path=tmp_path / "original"))
    new_directory = shutil.move(tmp_path / "original", tmp_path / "test" / "moved")
    moved_dataset = read_dataset(source_class(format=format_name, path=new_directory))

    assert moved_dataset.images["path"].to_list() == [str(new_directory / image_file)]
    for name, table in vars(original_dataset).items():
        assert table.drop("path", strict=False).equals(
            getattr(moved_dataset, name).drop("path", strict=False)
        ), name


def test_new_format_needs_one_module_and_one_line(tmp_path, write_file, pytestconfig):
    for package in ("pipeline", "kg"):
        shutil.copytree(pytestconfig.rootpath / package, tmp_path / package)
    write_file("pipeline/data/datasets/example.py", NEW_FORMAT_MODULE)
    registry_file = tmp_path / "pipeline/data/datasets/questions.py"
    registry_file.write_text(registry_file.read_text().replace("from . import ", "from . import example, "))
    write_file("datasets/first/example.txt", "")
    output = subprocess.check_output([sys.executable, "-c", NEW_FORMAT_SCRIPT], cwd=tmp_path)
    assert json.loads(output) == ["example.txt"]


@pytest.mark.parametrize("source_class", [QuestionSource, CaptionSource])
def test_home_directory_is_expanded(tmp_path, monkeypatch, source_class):
    monkeypatch.setenv("HOME", str(tmp_path))
    source = source_class(format="table", path="~/table.csv", images="~/scans")
    assert (source.path, source.images) == (tmp_path / "table.csv", tmp_path / "scans")
    assert source_class(format="table", path="~table.csv").path.name == "~table.csv"
