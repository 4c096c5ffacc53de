"""Graph answering through `dvc repro` and the command line."""

import json

import pytest

from tests.pipeline.graph_answers.helpers import create_graph_inputs

RUN_NAME = "kg_cmi-demo-0"
UPSTREAM_STAGES = {"read_terminology", "link", "build_graph", "embed_graph", "embed_concepts", "pretrain"}


@pytest.mark.slow
def test_answers_cite_editable_triples_and_knowledge_change_trains_no_network(project, checkpoints):
    settings = create_graph_inputs(checkpoints, step_count=60).settings.model_dump(mode="json")
    project.override_settings({"kg_cmi.model.graph_answers": settings})
    assert f"finetune@{RUN_NAME}" not in project.repro()
    rows = project.read_jsonl(f"artifacts/scores/{RUN_NAME}/predictions.jsonl")
    sources = {fact["source"] for row in rows for fact in row["facts"]}
    assert sources and sources <= {"en_disease.csv", "en_organ.csv", "en_organ_rel.csv"}
    assert not all(row["facts"] for row in rows)
    assert "Fact: " in (project / "reports/citation.txt").read_text()

    assert (project / f"artifacts/models/{RUN_NAME}/triples.parquet").is_file()

    (project / "facts.csv").write_text("Gout,treatment,colchicine\n")
    expected_fact = {"head": "Gout", "relation": "treatment", "tail": "colchicine", "source": "facts.csv"}
    image, question = "data/small/slake/imgs/demo0/source.jpg", "What is the treatment of gout?"
    arguments = f"artifacts/models/{RUN_NAME}", image, question
    output = project.run("kgvqa", "ask", *arguments, "--triples", "facts.csv", "--json")
    answer = json.loads(output.splitlines()[-1])
    assert (answer["answer"], answer["facts"]) == ("colchicine", [expected_fact])

    project.override_settings({"knowledge": {"path": "facts.csv", "public": True}})
    executed_stages = project.repro(f"card@{RUN_NAME}")
    assert {"triples@demo", f"fit_graph_answers@{RUN_NAME}"} <= executed_stages
    assert not executed_stages & {*UPSTREAM_STAGES, f"finetune@{RUN_NAME}"}
    output = project.run("kgvqa", "explain", *arguments)
    assert "Fact: Gout | treatment | colchicine [facts.csv]" in output and "Entity: Gout" in output
    assert (project / "explanation.png").is_file()
