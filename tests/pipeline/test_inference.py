"""Predictions and explanations from a trained model."""

import os
import re
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from pipeline import load
from pipeline.data.datasets.questions import QuestionSource, read_questions
from pipeline.errors import InputError

QUESTION = "Which organ is abnormal?"


@pytest.fixture(scope="module", params=["mmcap", "kg_cmi", "baseline"])
def model_directory(request, completed_project, tmp_path_factory):
    """A trained model, copied out of its project."""
    name = f"{request.param}-demo-0"
    source_directory = completed_project / "artifacts/models" / name
    return shutil.copytree(
        source_directory, tmp_path_factory.mktemp("model") / name, copy_function=shutil.copyfile
    )


@pytest.fixture(scope="module")
def vqa_pipeline(model_directory):
    return load(model_directory)


@pytest.fixture
def image_file(completed_project):
    return completed_project / "data/small/slake/imgs/demo0/source.jpg"


def test_ask_normalizes_whitespace_and_unicode(vqa_pipeline, image_file):
    expected = vqa_pipeline.ask(image_file, "Is the left lung sérous?")
    assert vqa_pipeline.ask(image_file, "Is the\u00a0 left\tlung se\u0301rous? ") == expected


def test_ask_accepts_path_pil_image_and_array(vqa_pipeline, image_file):
    answer = vqa_pipeline.ask(image_file, QUESTION)
    assert vqa_pipeline.ask(Image.open(image_file), QUESTION) == answer
    assert vqa_pipeline.ask(np.array(Image.open(image_file)), QUESTION) == answer
    assert 0 < answer.confidence < 1 and answer.runners_up


def test_load_needs_no_checkpoints_or_network(
    vqa_pipeline, model_directory, image_file, checkpoints, monkeypatch
):
    expected = vqa_pipeline.ask(image_file, QUESTION)
    assert not any(str(checkpoints) in file.read_text() for file in model_directory.rglob("*.json"))
    monkeypatch.setattr(socket, "socket", None)
    assert load(model_directory).ask(image_file, QUESTION) == expected


def test_invalid_input_raises_input_error(vqa_pipeline, image_file, tmp_path):
    (tmp_path / "scan.png").write_text("not an image")
    for invalid_call, message in (
        (lambda: vqa_pipeline.ask(image_file, "  "), "is empty"),
        (lambda: vqa_pipeline.ask(image_file, None), "must be"),
        (lambda: vqa_pipeline.ask_about(image_file, QUESTION), "list"),
        (lambda: vqa_pipeline.ask(image_file, "why " * 999), "256"),
        (lambda: vqa_pipeline.ask(tmp_path / "scan.png", QUESTION), r"scan\.png"),
        (lambda: vqa_pipeline.ask(image_file, os.fsdecode(b"S\xe9reux?")), "UTF-8"),
        (lambda: load(tmp_path), "not a kgvqa model"),
    ):
        with pytest.raises(InputError, match=message):
            invalid_call()


def test_ask_table_keeps_other_answers_when_images_are_unreadable(vqa_pipeline, image_file, tmp_path):
    shutil.copy(image_file, tmp_path / "scan.jpg")
    (tmp_path / "corrupt.png").write_text("not an image")
    images = ["scan.jpg", "missing.png", "corrupt.png", "scan.jpg"]
    questions = [QUESTION, QUESTION, QUESTION, "Is this a CT?"]
    lines = ["image,question", *map(",".join, zip(images, questions, strict=True))]
    (tmp_path / "rows.csv").write_text("\n".join(lines))
    records = vqa_pipeline.ask_table(tmp_path / "rows.csv")
    assert [record["image"] for record in records] == images
    for index in (0, 3):
        expected = vqa_pipeline.ask(image_file, questions[index])
        assert (records[index]["prediction"], records[index]["error"]) == (expected.answer, None)
        assert records[index]["confidence"] == pytest.approx(expected.confidence, abs=1e-3)
    for index in (1, 2):
        assert records[index]["prediction"] is None
        assert re.search(rf"rows\.csv: line {index + 2}: .*{images[index]}", records[index]["error"])


@pytest.mark.parametrize("has_id_column", [True, False])
def test_ask_table_ids_equal_those_of_read_questions(vqa_pipeline, image_file, tmp_path, has_id_column):
    shutil.copy(image_file, tmp_path / "scan.jpg")
    lines = [
        f"{'id' if has_id_column else 'note'},image,question,answer",
        "7,scan.jpg,Is this a CT?,yes",
        "3,scan.jpg,Which  organ is abnormal? ,liver",
        "5,scan.jpg,Is this a CT?,no",
    ]
    (tmp_path / "rows.csv").write_text("\n".join(lines))
    rows = read_questions(QuestionSource(format="table", path=tmp_path / "rows.csv")).rows
    ids_by_answer = dict(rows.select("answer", "id").rows())
    ids = [record["id"] for record in vqa_pipeline.ask_table(tmp_path / "rows.csv")]
    assert ids == [ids_by_answer[answer] for answer in ("yes", "liver", "no")]


def test_ask_table_predicts_one_of_the_choices(vqa_pipeline, image_file, tmp_path):
    shutil.copy(image_file, tmp_path / "scan.jpg")
    lines = [
        "image,question,choice_a,choice_b",
        "scan.jpg,Is this a CT?,Thymus,Yes",
        "scan.jpg,Is this a CT?,,",
    ]
    (tmp_path / "rows.csv").write_text("\n".join(lines))
    multiple_choice, free_form = vqa_pipeline.ask_table(tmp_path / "rows.csv")
    assert multiple_choice["prediction"] in ("Yes", "Thymus")
    assert free_form["prediction"] == vqa_pipeline.ask(image_file, "Is this a CT?").answer


def test_explain_returns_answer_heatmap_and_graph_nodes(vqa_pipeline, model_directory, image_file):
    explanation = vqa_pipeline.explain(image_file, QUESTION)
    assert explanation.answer == vqa_pipeline.ask(image_file, QUESTION)
    assert (explanation.heat.shape, explanation.heat.min(), explanation.heat.max()) == ((4, 4), 0, 1)
    assert not np.array_equal(explanation.heat, vqa_pipeline.explain(image_file, "Is this a CT?").heat)
    assert (
        bool(explanation.nodes) == vqa_pipeline.has_graph_nodes == model_directory.name.startswith("kg_cmi")
    )


def test_concurrent_calls_match_serial_calls(vqa_pipeline, image_file):
    questions = [f"Is the {'left ' * count}lung normal?" for count in range(6)]

    def compute_outputs(question):
        explanation = vqa_pipeline.explain(image_file, question)
        return vqa_pipeline.ask(image_file, question), explanation.answer, explanation.heat.tolist()

    with ThreadPoolExecutor(len(questions)) as executor:
        outputs = list(executor.map(compute_outputs, questions))
    assert outputs == list(map(compute_outputs, questions))
