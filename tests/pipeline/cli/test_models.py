"""The `ask` and `explain` commands."""

import csv
import io
import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from pipeline import load
from pipeline.cli.main import main
from pipeline.errors import InputError
from pipeline.knowledge import Triple
from pipeline.postprocessing.predictor import Answer

QUESTION = "Which organ is abnormal?"
PANEL_WIDTH = 384


def test_ask_table_matches_evaluation(run_cli, model_directory, completed_project):
    table_file = completed_project / f"reports/{model_directory.name}/predictions.jsonl"
    output = run_cli(
        "ask", model_directory, table_file, "--images", completed_project / "data/small/slake/imgs"
    )
    rows, expected_rows = list(csv.DictReader(io.StringIO(output))), completed_project.read_jsonl(table_file)
    for row, expected in zip(rows, expected_rows, strict=True):
        assert (row["id"], row["prediction"]) == (expected["id"], expected["prediction"])
        confidence = float(row["confidence"]) if row["confidence"] else None
        assert confidence == pytest.approx(expected["confidence"], abs=2e-3)


def test_ask_json_matches_python_api(run_cli, model_directory, image_file):
    output = run_cli("ask", model_directory, image_file, QUESTION, "--json")
    assert json.loads(output) == load(model_directory).ask(image_file, QUESTION).to_dict()


def test_explain_writes_two_panels_and_lists_graph_nodes(run_cli, model_directory, image_file, tmp_path):
    output = run_cli("explain", model_directory, image_file, QUESTION, "--out", tmp_path / "map.png")
    assert ("Graph nodes" in output) == model_directory.name.startswith("kg_cmi")
    assert Image.open(tmp_path / "map.png").width == 2 * PANEL_WIDTH


def test_commands_pass_triples_and_print_facts(run_cli, monkeypatch, tmp_path):
    fact = Triple("Cyst", "treatment", "drainage", "Formulary p. 3")
    answer = Answer("drainage", 0.9, network_answer="no", facts=(fact,))
    heatmap = np.ones((2, 2))
    explanation = SimpleNamespace(answer=answer, heat=heatmap, nodes=[], entity="Cyst", entity_map=heatmap)
    pipeline = SimpleNamespace(
        ask=lambda *arguments: answer,
        ask_table=lambda *arguments: [{"facts": [fact._asdict()], "runners_up": []}],
        explain=lambda *arguments: explanation,
    )
    pipelines_by_triples = {Path("facts.csv"): pipeline}
    monkeypatch.setattr(
        "pipeline.cli.models.load", lambda directory, triples, **options: pipelines_by_triples[triples]
    )
    monkeypatch.setattr("pipeline.models.manifest.read_manifest", lambda *arguments: ("mmcap", {}))
    monkeypatch.chdir(tmp_path)
    Image.new("L", (9, 9)).save("scan.png")
    for command, *inputs in (
        ("ask", "scan.png", QUESTION),
        ("ask", "a.csv"),
        ("explain", "scan.png", QUESTION),
    ):
        output = run_cli(command, "model", *inputs, "--triples", "facts.csv")
        assert "Cyst | treatment | drainage [Formulary p. 3]" in output
    assert Image.open("explanation.png").width == 3 * PANEL_WIDTH


def test_explain_stage_one_writes_panel_per_concept(run_cli, completed_project, image_file, tmp_path):
    arguments = "explain", completed_project / "artifacts/stage_one", image_file
    output = run_cli(*arguments, "Computed tomography of the LEFT LUNG.", "--out", tmp_path / "map.png")
    assert "Concepts: computed tomography, left lung\n" in output
    assert Image.open(tmp_path / "map.png").width == 3 * PANEL_WIDTH
    with pytest.raises(InputError, match="none of the concepts"):
        run_cli(*arguments, "Lunge")


def test_explain_does_not_overwrite_input_image(run_cli, tmp_path):
    Image.new("L", (9, 9)).save(scan_file := tmp_path / "scan.png")
    with pytest.raises(InputError, match="other than the image"):
        run_cli("explain", tmp_path / "model", scan_file, QUESTION, "--out", scan_file)


@pytest.mark.parametrize("command", ["ask", "explain"])
def test_question_that_is_not_utf8_is_rejected(run_cli, command):
    with pytest.raises(InputError, match="not valid UTF-8"):
        run_cli(command, "model", "scan.png", "Caf\udce9?")


def test_redirected_table_output_is_complete_escaped_and_ignored_by_git(tmp_path, monkeypatch, capsys):
    record = {"id": "1", "prediction": "l\xe9sion\x1b[2J", "confidence": None, "runners_up": []}
    records = [
        record | {"in_distribution": False, "error": None},
        record | {"id": "2", "prediction": None, "in_distribution": None, "error": "\x9b.png is missing"},
    ]
    pipeline = SimpleNamespace(ask_table=lambda table, images: records)
    monkeypatch.setattr("pipeline.cli.models.load", lambda directory, triples, **options: pipeline)
    monkeypatch.setattr(sys, "argv", ["kgvqa", "ask", "model", "table.csv"])
    subprocess.run(["git", "init", "--quiet", tmp_path], check=True)
    with (tmp_path / "answers.csv").open("w", encoding="ascii") as file, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", file)
        with pytest.raises(SystemExit, match=r"id 2: \\x9b\.png is missing\n1 of 2 rows have no answer"):
            main()
    lines = (tmp_path / "answers.csv").read_text().splitlines()
    assert lines[1:] == [r"1,l\xe9sion\x1b[2J,,,False,,,", r"2,,,,,\x9b.png is missing,,"]
    assert "1 of 2 rows have an image or question unlike" in capsys.readouterr().err
    assert not subprocess.check_output(["git", "status", "--porcelain"], cwd=tmp_path)


def test_table_output_is_written_to_tracked_file_with_warning(tmp_path, monkeypatch, capsys):
    record = {"id": "1", "prediction": "yes", "runners_up": [], "in_distribution": True, "error": None}
    pipeline = SimpleNamespace(ask_table=lambda table, images: [record])
    monkeypatch.setattr("pipeline.cli.models.load", lambda directory, **options: pipeline)
    monkeypatch.setattr(sys, "argv", ["kgvqa", "ask", "model", "table.csv"])
    subprocess.run("git init --quiet && touch answers.csv && git add .", shell=True, cwd=tmp_path, check=True)
    with (tmp_path / "answers.csv").open("w") as file, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", file)
        with pytest.raises(SystemExit, match=r"^0$"):
            main()
    assert (tmp_path / "answers.csv").read_text().splitlines()[1].startswith("1,yes")
    assert "git tracks it" in capsys.readouterr().err


def test_explain_out_of_distribution_has_no_percentage_and_is_ignored_by_git(
    run_cli, completed_project, image_file, flag_all_images, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    subprocess.run(["git", "init", "--quiet"], check=True)
    flag_all_images()
    output = run_cli("explain", completed_project / "artifacts/models/kg_cmi-demo-0", image_file, QUESTION)
    assert "unlike" in output and "%" not in output
    assert (tmp_path / "explanation.png").is_file()
    assert not subprocess.check_output(["git", "status", "--porcelain"])
