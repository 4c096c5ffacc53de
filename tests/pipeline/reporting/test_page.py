import re
from importlib.metadata import version

import pytest

from pipeline.json_io import write_json
from pipeline.origin import ModelOrigin
from pipeline.reporting.page import write_report
from tests.pipeline.evaluation.run_factory import FACT, RunFactory, create_sources


@pytest.mark.parametrize("network_error_count", [None, 3])
def test_report_of_new_model_shows_network_alone_only_with_reranker(tmp_path, network_error_count):
    factory = RunFactory(tmp_path)
    run = factory.create_run(network_error_count=network_error_count)
    score_text = write_report([run], factory.artifacts, create_sources(), {}, {}, tmp_path)
    html, latex = (tmp_path / "index.html").read_text(), (tmp_path / "scores.tex").read_text()
    for content in (score_text, html, latex):
        assert "Linear probe" in content
        assert ("Network" in content) == (network_error_count is not None)
    assert "network_alone" in (tmp_path / "scores.csv").read_text()
    assert "Knowledge graph" not in html


@pytest.mark.parametrize("is_private", [False, True])
def test_report_cites_correct_answer_unless_triples_are_private(tmp_path, is_private):
    factory = RunFactory(tmp_path)
    run = factory.create_run(error_count=6, network_error_count=7, facts=[FACT])
    write_report([run], factory.artifacts, create_sources(triples={"private": is_private}), {}, {}, tmp_path)
    expected_lines = ["  Answer: liver (correct)", "  Fact: Cyst | site | liver [Atlas p. 2]"]
    assert (tmp_path / "citation.txt").read_text().splitlines()[2:] == ([] if is_private else expected_lines)


def test_page_escapes_user_text(tmp_path):
    factory, markup = RunFactory(tmp_path), '"><script>alert(1)</script>'
    run = factory.create_run()
    example = dict.fromkeys(("question", "answer", "prediction", "content_type"), markup)
    example |= {"confidence": 0.5, "correct": False, "answer_type": "open", "nodes": [markup], "jpeg": ""}
    example["facts"] = [dict.fromkeys(FACT, markup)]
    write_json(factory.artifacts.get_gallery(run.name), [example] * 2)
    write_report([run], factory.artifacts, create_sources(), {"path": markup}, {}, tmp_path)
    html = (tmp_path / "index.html").read_text()
    assert html.count("<script>") == 1 and "&lt;script&gt;alert(1)" in html
    assert html.count("<figure") == html.count("Fact: ") == 2


def test_pipeline_page_is_self_contained(completed_project):
    html = (completed_project / "reports/index.html").read_text()
    assert set(re.findall(r'(?:src|href)="(\w+):', html)) == {"data"}
    assert "<figure" in html and "15,635" in html


def test_report_shows_collapse_and_null_confidence_but_no_path(tmp_path):
    factory = RunFactory(tmp_path)
    run = factory.create_run(error_count=20, confidence=None)
    example = dict.fromkeys(("question", "answer", "prediction", "content_type", "answer_type", "jpeg"), "x")
    example |= {"confidence": None, "correct": True, "nodes": [], "facts": []}
    write_json(factory.artifacts.get_gallery(run.name), [example])
    settings = {"params": {"datasets": {"own": {"path": "ward7.csv", "split": "by_image"}}}}
    score_text = write_report([run], factory.artifacts, create_sources(), settings, {}, tmp_path)
    html = (tmp_path / "index.html").read_text()
    assert "same answer to 100%" in score_text and "same answer to 100%" in html
    assert "x</b> (no confidence: unlike the training data)" in html
    assert "by_image" in html and "ward7" not in html


def test_report_prints_recorded_origin_instead_of_installed_versions(tmp_path):
    factory = RunFactory(tmp_path)
    origin = ModelOrigin(device="GPU 9", feature_precision={"images": "int8"}, versions={"torch": "0.1"})
    write_report([factory.create_run()], factory.artifacts, create_sources(), {}, {"run": origin}, tmp_path)
    html = (tmp_path / "index.html").read_text()
    assert "Device: GPU 9. Cached features: images in int8. torch 0.1." in html
    assert version("torch") not in html
