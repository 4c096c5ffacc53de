"""The `export`, `score`, `compare` and `graph` commands."""

import csv
import json
import re
import subprocess

import networkx as nx
import polars as pl
import pytest
from PIL import Image
from typer.testing import CliRunner

from pipeline.cli.main import app
from pipeline.data.datasets.questions import QuestionSource, read_questions
from pipeline.errors import InputError
from pipeline.evaluation.export import export_scores
from pipeline.evaluation.sentences import SentenceReducer
from tests.pipeline.evaluation.run_factory import DATASET, FACT, RunFactory
from tests.pipeline.evaluation.test_dataset_export import create_artifacts


@pytest.fixture
def run_factory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return RunFactory(tmp_path)


def write_predictions(file, rows):
    with file.open("w", newline="", encoding="utf-8-sig") as stream:
        csv.writer(stream, delimiter=";").writerows([("ID", "Prediction"), *rows])
    return file


def test_score_matches_evaluate_stage(run_cli, run_factory):
    run = run_factory.create_run(error_count=5)
    metrics = json.loads(run_cli("score", run.directory / "predictions.jsonl", "--dataset", DATASET))
    assert metrics["accuracy"] == run.metrics["accuracy"]
    assert metrics["intervals"] == run.details["intervals"]
    assert "calibration" not in metrics


def test_score_counts_missing_prediction_as_incorrect(run_cli, run_factory, tmp_path):
    run_factory.create_run(error_count=15)
    rows = [(row["id"], row["answer"].upper()) for row in run_factory.evaluation_set.rows.to_dicts()[1:]]
    file = write_predictions(tmp_path / "predictions.csv", rows)
    metrics = json.loads(run_cli("score", file, "--dataset", DATASET, "--out", "external"))
    assert (metrics["unanswered"], metrics["accuracy"]["overall"]) == (1, 95)
    comparison = json.loads(run_cli("compare", f"reports/linear-{DATASET}", "external", "--json"))
    assert comparison["difference"] == 70
    assert comparison["p_value"] < 0.01 < comparison["interval"][0]


@pytest.mark.parametrize(
    ("rows", "message"),
    [([("0", "yes")], 'line 2: "0" is not the id'), ([("q00", "a"), ("q00", "b")], "line 3: duplicate")],
)
def test_score_rejects_unknown_and_duplicate_ids(run_cli, run_factory, tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        run_cli("score", write_predictions(tmp_path / "predictions.csv", rows), "--dataset", DATASET)


def test_score_rejects_unknown_dataset(run_cli, run_factory):
    with pytest.raises(InputError, match=rf'"typo" \(existing splits: {DATASET}'):
        run_cli("score", "predictions.csv", "--dataset", "typo")


def test_score_rejects_output_inside_dvc_outputs(run_cli, run_factory):
    file = run_factory.create_run().directory / "predictions.jsonl"
    with pytest.raises(InputError, match="may delete"):
        run_cli("score", file, "--dataset", DATASET, "--out", "reports/external")


@pytest.mark.parametrize("source", ["score", "private_report"])
def test_compare_warns_of_missing_predictions(run_factory, tmp_path, source):
    run = run_factory.create_run()
    if source == "score":
        file = write_predictions(
            tmp_path / "predictions.csv", [(f"q{index:02}", "lung" * (index < 2)) for index in range(20)]
        )
        CliRunner().invoke(app, ["score", str(file), "--dataset", DATASET, "--out", "external"])
    else:
        scores_directory = run_factory.create_external_run(unanswered_count=18).directory
        export_scores(scores_directory, tmp_path / "external", is_private=True)
    result = CliRunner().invoke(app, ["compare", "external", str(run.directory), "--json"])
    assert result.stderr == "external has no prediction for 18 questions, which count as incorrect.\n"
    assert json.loads(result.stdout)["questions"] == 20


def test_compare_rejects_different_questions(run_cli, run_factory, tmp_path):
    run = run_factory.create_run()
    lines = (run.directory / "predictions.jsonl").read_text().splitlines()
    (tmp_path / "predictions.jsonl").write_text("\n".join(lines[1:]))
    with pytest.raises(InputError, match="different questions"):
        run_cli("compare", run.directory, tmp_path)


def test_compare_by_content_type_with_and_without_reranker(run_cli, run_factory):
    first_directory = run_factory.create_run("first", error_count=0, network_error_count=5).directory
    second_directory = run_factory.create_run("second", error_count=5, network_error_count=0).directory

    def compare_knowledge(*arguments):
        return json.loads(run_cli("compare", *arguments, "--content-type", "knowledge", "--json"))

    comparison = compare_knowledge(first_directory, second_directory, "--network-alone")
    assert (comparison["difference"], comparison["questions"]) == (100, 5)
    assert compare_knowledge(first_directory, second_directory)["difference"] == -100
    reranker_effect = compare_knowledge(first_directory)
    assert (reranker_effect["first"], reranker_effect["second"]) == (0, 100)
    with pytest.raises(InputError, match="requires two runs"):
        run_cli("compare", first_directory, "--network-alone")
    with pytest.raises(InputError, match=r'content type "Color"\. Available: Knowledge, Organ'):
        run_cli("compare", first_directory, second_directory, "--content-type", "Color")


def write_sentences(file, run_factory, template):
    rows = run_factory.evaluation_set.rows.select("id", "answer").rows()
    return write_predictions(file, [(row_id, template.format(answer)) for row_id, answer in rows])


@pytest.mark.parametrize("fold_sizes", [(), (8, 12)])
def test_compare_defaults_to_extracted_accuracy(run_cli, run_factory, tmp_path, fold_sizes):
    run_factory = RunFactory(tmp_path, fold_sizes)
    for seed in range(2):
        run_factory.create_run(seed=seed, error_count=2)
    file = write_sentences(tmp_path / "predictions.csv", run_factory, "The answer is {}.")
    metrics = json.loads(run_cli("score", file, "--dataset", DATASET, "--out", "external"))
    assert (metrics["accuracy"]["overall"], metrics["extracted_accuracy"]["overall"]) == (0, 100)

    arguments = ("compare", "external", f"reports/linear-{DATASET}")
    assert run_cli(*arguments).startswith(
        "extracted_accuracy on 20 questions\n"
        "first:  100.0%  external\n"
        f"second:  90.0%  reports/linear-{DATASET}, mean of 2 seeds\n"
        "second - first: -10.0 points"
    )
    exact = json.loads(run_cli(*arguments, "--metric", "accuracy", "--json"))
    assert (exact["metric"], exact["first_name"], exact["difference"]) == ("accuracy", "external", 90)


def test_compare_rejects_scores_without_extracted_column(run_cli, run_factory):
    file = run_factory.create_run().directory / "predictions.jsonl"
    pl.read_ndjson(file.read_bytes()).drop("extracted_correct").write_ndjson(file)
    with pytest.raises(InputError, match="--metric accuracy"):
        run_cli("compare", file, file)


def test_score_reduces_sentences_without_verdict(run_cli, run_factory, tmp_path, monkeypatch):
    def generate_outputs(self, prompts, is_yes_no):
        return ("" if is_yes_no else "lung" if "lung" in prompt else "liver" for prompt in prompts)

    monkeypatch.setattr(SentenceReducer, "generate_outputs", generate_outputs)
    file = write_sentences(tmp_path / "predictions.csv", run_factory, "This image probably shows the {}.")
    (tmp_path / "judge.csv").write_text("id,verdict\nq01,true\nq02,false\n")
    metrics = json.loads(run_cli("score", file, "--dataset", DATASET, "--verdicts", "judge.csv"))
    assert metrics["extracted_accuracy"] == {"open": 90, "closed": 10, "overall": 50}
    assert (tmp_path / ".kgvqa/extraction.sqlite").is_file()


@pytest.mark.parametrize("fold_sizes", [(), (8, 12)])
def test_sample_is_scored_and_compared_on_its_questions(run_cli, run_factory, tmp_path, fold_sizes):
    run = RunFactory(tmp_path, fold_sizes).create_run(error_count=3)
    private_directory = export_scores(run.directory, tmp_path / "private", is_private=True)
    rows = [("q02", "lung"), ("q03", "yes"), ("q10", "liver"), ("q19", "")]
    arguments = ("score", write_predictions(tmp_path / "predictions.csv", rows), "--dataset", DATASET)
    with pytest.raises(InputError, match=r"only 4 of the 20 questions.*--subset"):
        run_cli(*arguments)
    metrics = json.loads(run_cli(*arguments, "--subset", "--out", "sample"))
    assert (metrics["questions"], metrics["unanswered"], metrics["accuracy"]["overall"]) == (4, 1, 75)
    for directory in (run.directory, private_directory):
        assert run_cli("compare", "sample", directory).startswith(
            "extracted_accuracy on 4 questions, those of the 20 that both were run on\n"
            "first:   75.0%  sample\nsecond:  75.0%"
        )
    write_predictions(tmp_path / "predictions.csv", [("q00", "lung")])
    run_cli(*arguments, "--subset", "--out", "other")
    with pytest.raises(InputError, match="no scored question in common"):
        run_cli("compare", "sample", "other")


def test_compare_gives_networks_difference_if_one_side_answers_from_graph(run_cli, run_factory, tmp_path):
    run = run_factory.create_run("graph", network_error_count=6, facts=[FACT])
    graph_directory = export_scores(run.directory, tmp_path / "private", is_private=True)
    plain_directory = run_factory.create_run(error_count=4).directory
    comparison = json.loads(run_cli("compare", plain_directory, graph_directory, "--json"))
    assert (comparison["difference"], comparison["networks"]["difference"]) == (20, -10)
    assert comparison["only_graph_answers"] == "second"
    text = run_cli("compare", graph_directory, plain_directory)
    assert "Only the first answers from the graph. Networks alone: +10.0 points" in text
    assert "Only the" not in run_cli("compare", graph_directory, run.directory)


def test_compare_rejects_different_references(run_cli, run_factory, tmp_path):
    first_directory = run_factory.create_run("first").directory
    second_directory = RunFactory(tmp_path, answers=pl.lit(["spleen"])).create_run().directory
    with pytest.raises(InputError, match="different reference answers"):
        run_cli("compare", first_directory, second_directory)


def test_score_rejects_references_that_changed_after_split(run_cli, run_factory, tmp_path):
    (table := tmp_path / "table.csv").write_text(
        content := "id,image,question,answer\nq00,0.png,Organ?,lung\n"
    )
    Image.new("L", (32, 32)).save(tmp_path / "0.png")
    settings = {"format": "table", "path": "table.csv"}
    rows = read_questions(QuestionSource(**settings)).rows.drop("edition").with_columns(part=pl.lit("test"))
    training_rows = rows.with_columns(part=pl.lit("train"))
    pl.concat([rows, training_rows]).write_parquet(run_factory.artifacts.get_split_rows(DATASET))
    params = {"profile": "cpu", "models": ["baseline"], "seeds": [0], "captions": {}}

    def score_with_settings(**overrides):
        (tmp_path / "params.yaml").write_text(
            json.dumps(params | {"datasets": {DATASET: settings | overrides}})
        )
        file = write_predictions(tmp_path / "predictions.csv", [("q00", "lung")])
        return json.loads(run_cli("score", file, "--dataset", DATASET))["accuracy"]["overall"]

    assert score_with_settings(split="by_image") == 100
    (tmp_path / "synonyms.csv").write_text("answer,synonym\nlung,pulmo\n")
    with pytest.raises(InputError, match="`synonyms` or its content has changed"):
        score_with_settings(synonyms="synonyms.csv")
    table.write_text(content.replace("lung", "liver"))
    with pytest.raises(InputError, match=r"table\.csv: questions or answers have changed"):
        score_with_settings()


def test_score_applies_synonyms_to_extracted_accuracy_only(run_cli, run_factory, tmp_path):
    file = write_predictions(tmp_path / "predictions.csv", [("q00", "pulmo")])
    (tmp_path / "synonyms.csv").write_text("answer,synonym\nlung,pulmo\n")
    metrics = json.loads(
        run_cli("score", file, "--dataset", DATASET, "--synonyms", "synonyms.csv", "--subset")
    )
    assert (metrics["accuracy"]["overall"], metrics["extracted_accuracy"]["overall"]) == (0, 100)


def test_export_command_writes_each_split(run_cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    create_artifacts(tmp_path)
    assert "Wrote 20 questions to export/test.jsonl" in run_cli("export", DATASET, "--out", "export")
    with pytest.raises(InputError, match="existing splits"):
        run_cli("export", "typo", "--out", "other")


def test_graph_shows_neighbors_and_captions(run_cli, completed_project, monkeypatch):
    monkeypatch.chdir(completed_project.root)
    output = run_cli("graph", "LEFT LUNG")
    assert output.startswith("left lung (C")
    assert re.search(
        r"Neighbors \([1-9].*  \w+_of .*Nearest by TransE\n  \d.*Captions.*lung", output, re.DOTALL
    )
    with pytest.raises(InputError, match="Closest matches: left lung"):
        run_cli("graph", "left lunng")


def test_graph_export_has_all_nodes_and_edges(run_cli, completed_project, monkeypatch, tmp_path):
    monkeypatch.chdir(completed_project.root)
    graph_statistics = completed_project.read_json("artifacts/graph/stats.json")
    for name in ("graph.graphml", "graph.tsv"):
        run_cli("graph", "--export", tmp_path / name)
    graph = nx.read_graphml(tmp_path / "graph.graphml")
    assert (len(graph), len(graph.edges)) == (graph_statistics["nodes"], graph_statistics["edges"])
    assert len((tmp_path / "graph.tsv").read_text().splitlines()) == graph_statistics["edges"]


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("pandas.csv", "id,prediction\n2044.0,lung\n", []),
        ("llava.jsonl", '{"question_id": 2044, "text": "lung"}', []),
        (
            "other.csv",
            "key,reply,text\n2044,lung,x\n",
            ["--id-column", "key", "--prediction-column", "reply"],
        ),
    ],
)
def test_score_reads_float_ids_and_other_column_names(run_cli, run_factory, tmp_path, name, content, options):
    RunFactory(tmp_path, id=(2044 + pl.int_range(pl.len())).cast(pl.String))
    (tmp_path / name).write_text(content)
    metrics = json.loads(run_cli("score", name, "--dataset", DATASET, "--subset", *options))
    assert (metrics["accuracy"]["overall"], metrics["questions"]) == (100, 1)


def test_score_does_not_take_reference_column_as_prediction(run_cli, run_factory, tmp_path):
    (tmp_path / "rows.csv").write_text("id,answer\nq00,lung\n")
    with pytest.raises(InputError, match="--prediction-column"):
        run_cli("score", "rows.csv", "--dataset", DATASET)


def test_score_output_is_ignored_by_git(run_cli, run_factory):
    subprocess.run(["git", "init", "--quiet"], check=True)
    run_cli(
        "score",
        run_factory.create_run().directory / "predictions.jsonl",
        "--dataset",
        DATASET,
        "--out",
        "out",
    )
    assert subprocess.run(["git", "check-ignore", "out/predictions.jsonl"]).returncode == 0
