"""Scores are rounded once, for display. 73 of 74 is 98.6, and 98.7 if it is rounded to 98.65 first."""

from base64 import b64decode

import polars as pl
import pytest

from pipeline.evaluation.compare import compare_runs
from pipeline.reporting.card import render_model_card
from pipeline.reporting.figures import plot_calibration
from pipeline.reporting.page import write_report
from pipeline.reporting.study import write_study_tables
from tests.pipeline.evaluation.run_factory import AUDIT, RunFactory, create_sources


@pytest.fixture
def factory(tmp_path):
    return RunFactory(tmp_path, question_count=74, sites=["north"] * 74, content_type=pl.lit("Knowledge"))


@pytest.mark.parametrize("seed_count", [1, 3])
def test_report_and_card_round_once(tmp_path, factory, seed_count):
    runs = [factory.create_run(seed=seed, error_count=1) for seed in range(seed_count)]
    write_report(runs, factory.artifacts, create_sources(), {}, {}, tmp_path)
    texts = [(tmp_path / name).read_text() for name in ("index.html", "scores.txt", "scores.tex")]
    for text in (*texts, render_model_card(runs[0], AUDIT, create_sources())):
        assert "98.6" in text and "98.7" not in text
    assert pl.read_csv(tmp_path / "scores.csv")["overall"].item() == pytest.approx(7300 / 74)
    assert pl.read_csv(tmp_path / "breakdowns.csv")["accuracy"].item() == pytest.approx(7300 / 74)


def test_comparison_and_study_round_once(tmp_path, factory):
    first = factory.create_run(parent="study/first", error_count=74)
    second = factory.create_run(parent="study/second", error_count=1)
    comparison = compare_runs([first.directory], [second.directory])
    assert "second:  98.6%  b\nsecond - first: +98.6 points" in comparison.format_text("a", "b")
    assert comparison.interval[0] == pytest.approx(7100 / 74)
    text = write_study_tables(tmp_path / "study", ["first", "second"])
    assert "+98.6 (+95.9 to +100.0)" in text and "98.7" not in text


def test_calibration_error_is_rounded_once(factory):
    run = factory.create_run(error_count=73, confidence=1.0)
    assert "error 98.6" in b64decode(plot_calibration([run])).decode()


def test_tie_between_means_of_three_seeds_is_exactly_zero(factory):
    first, second = (
        [factory.create_run(model, seed, error_count=count).directory for seed, count in enumerate(counts)]
        for model, counts in (("first", (1, 2, 9)), ("second", (4, 4, 4)))
    )
    assert compare_runs(first, second).difference == 0
