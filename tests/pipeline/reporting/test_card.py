import re
from dataclasses import replace

import pytest
from huggingface_hub import ModelCard
from ruamel.yaml import YAML

from pipeline.reporting.card import render_model_card
from tests.pipeline.evaluation.run_factory import AUDIT, DATASET, RunFactory, create_sources


@pytest.mark.parametrize(
    ("model_fields", "lists_captions", "is_private"),
    [
        ({}, False, False),
        ({"uses_stage_one": True}, True, True),
        ({"organ_graph_is_derived": True}, True, True),
        ({"uses_stage_one": True, "is_continued": True}, False, True),
    ],
)
def test_card_lists_private_captions_only_if_used(tmp_path, model_fields, lists_captions, is_private):
    sources = create_sources(**model_fields, private=is_private)
    sources["captions"] = {"notes": {"format": "table", "private": True, "synthetic": False}}
    model_card = render_model_card(RunFactory(tmp_path).create_run(), AUDIT, sources)
    assert "\n# Linear probe, trained on `my-set`\n" in model_card
    assert ("Captions: a private table" in model_card) == lists_captions
    assert ("Trained on private data" in model_card) == is_private


@pytest.mark.parametrize("name", ["no", "1e3", "2024-01-01", 'a"\n---\nlicense: mit'])
def test_card_has_hub_metadata_with_dataset_name_as_string(tmp_path, name):
    run, sources = RunFactory(tmp_path).create_run(error_count=5), create_sources()
    for datasets in (sources["datasets"], sources["models"]["linear"]["datasets"]):
        datasets[name] = datasets.pop(DATASET)
    model_card = render_model_card(replace(run, dataset=name), AUDIT, sources)
    metadata = ModelCard(model_card).data  # parsed as YAML 1.1
    (result,) = metadata.eval_results
    assert (metadata.library_name, metadata.pipeline_tag) == ("kgvqa", "visual-question-answering")
    assert (result.dataset_name, result.dataset_split, result.metric_value) == (name, "test", 75.0)
    assert next(YAML(typ="safe").load_all(model_card)) == metadata.to_dict()  # parsed as YAML 1.2


@pytest.mark.parametrize("run_name", ["mmcap-demo-0", "kg_cmi-demo-0", "baseline-demo-0"])
def test_pipeline_card_has_license_audit_and_score(completed_project, run_name):
    model_card = (completed_project / f"artifacts/models/{run_name}/README.md").read_text()
    accuracy = completed_project.read_json(f"reports/{run_name}/metrics.json")["accuracy"]["overall"]
    for expected in ("CC BY 4.0", "`official`", "of the 29 test questions", "not a medical device"):
        assert expected in model_card
    assert f"| {accuracy:.1f} |" in model_card
    assert str(completed_project.root) not in model_card


@pytest.mark.parametrize(("error_count", "is_collapsed"), [(19, True), (10, False)])
def test_card_warns_of_constant_predictions(tmp_path, error_count, is_collapsed):
    model_card = render_model_card(
        RunFactory(tmp_path).create_run(error_count=error_count), AUDIT, create_sources()
    )
    assert ("gives the same answer to" in model_card) == is_collapsed


@pytest.mark.parametrize("source", [None, "SLAKE's triples"])
def test_card_names_organ_graph_source_and_unleaked_count(tmp_path, source):
    model_card = render_model_card(
        RunFactory(tmp_path).create_run(), AUDIT, create_sources(organ_graph_source=source)
    )
    assert (f"- Organ graph: {source}." in model_card) == bool(source)
    assert "| 100.0 (n=16) |" in model_card


@pytest.mark.parametrize(
    ("origin", "terminology_format", "source", "license_notice"),
    [
        ("slake", "obo", "the KG directory of SLAKE", None),
        ("slake", "umls", "the KG directory of SLAKE", "licensed content"),
        ("terminology", "obo", "the caption graph's facts, from OBO", None),
        ("terminology", "umls", "the caption graph's facts, from UMLS", "licensed content"),
        ("knowledge", "umls", "the files of `knowledge.path`", "private triples"),
    ],
)
def test_card_names_triples_source_and_restriction(
    tmp_path, origin, terminology_format, source, license_notice
):
    triples = {"origin": origin, "private": origin == "knowledge", "has_aliases": origin != "knowledge"}
    sources = create_sources(triples=triples | {"synthetic": False})
    sources["terminology"] = {"format": terminology_format, "synthetic": False}
    model_card = render_model_card(RunFactory(tmp_path).create_run(), AUDIT, sources)
    assert f"- Triples: {source}" in model_card
    assert re.findall(r"\*\*Holds (.*?)\.", model_card) == ([license_notice] if license_notice else [])
