"""The vision-language model through `dvc repro` and the command line."""

import json

import polars as pl
import pytest

from tests.pipeline.graph_answers.helpers import create_graph_inputs

RUN_NAME = "vlm-demo-0"


@pytest.mark.slow
def test_facts_reach_training_answers_and_export_without_citation(project, checkpoints):
    settings = create_graph_inputs(checkpoints, step_count=60).settings.model_dump(mode="json")
    project.override_settings({"models": ["vlm"], "vlm.model.facts": True, "retrieve_facts": settings})
    assert {"retrieve_facts@demo", "encode_model_images@vlm-demo", f"finetune@{RUN_NAME}"} <= project.repro()
    assert "VLM" in (project / "reports/scores.txt").read_text()
    assert not any(
        row["facts"] for row in project.read_jsonl(f"artifacts/scores/{RUN_NAME}/predictions.jsonl")
    )
    assert project.read_json(f"artifacts/models/{RUN_NAME}/config.json")["fact_pool"]

    project.run("kgvqa", "export", "demo", "--facts", "--out", "export")
    rows = project.read_jsonl("export/test.jsonl")
    expected_facts = dict(pl.read_parquet(project / "artifacts/facts/demo/rows.parquet").iter_rows())
    assert all(row["facts"] == expected_facts[row["id"]] for row in rows)
    assert {row["prompt"].count("Fact: ") == len(row["facts"]) for row in rows} == {True}
    assert any(row["facts"] for row in rows) and not all(row["facts"] for row in rows)

    answers = []
    for tail in ("colchicine", "rest, fluids and a different diet"):
        (project / "facts.csv").write_text(f'Gout,treatment,"{tail}"\n')
        image, question = "data/small/slake/imgs/demo0/source.jpg", "What is the treatment of gout?"
        arguments = f"artifacts/models/{RUN_NAME}", image, question, "--triples", "facts.csv", "--json"
        answers.append(json.loads(project.run("kgvqa", "ask", *arguments).splitlines()[-1]))
    assert answers[0]["answer"] != answers[1]["answer"] and not answers[0]["facts"]


@pytest.mark.slow
def test_zero_shot_run_reuses_image_features_and_needs_no_shared_ones(project):
    project.override_settings({"models": ["vlm"], "vlm.model.answer_tokens": 2})
    project.repro(f"evaluate@{RUN_NAME}")
    assert (project / "artifacts/questions/encoded/demo/NOTE.txt").is_file()
    assert not project.read_json(f"artifacts/scores/{RUN_NAME}/details.json")["zero_shot"]

    project.override_settings(
        {"vlm.training.steps": None, "vlm.training.epochs": 0, "vlm.model.lora_rank": 2}
    )
    assert "encode_model_images@vlm-demo" not in project.repro()
    assert project.read_json(f"artifacts/scores/{RUN_NAME}/details.json")["zero_shot"]
    assert "extracted accuracy" in (project / "reports/index.html").read_text()
