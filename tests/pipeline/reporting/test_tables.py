import polars as pl
import pytest

from pipeline.reporting.runs import group_runs
from pipeline.reporting.tables import write_score_tables
from tests.pipeline.evaluation.run_factory import RunFactory, create_sources


def test_tables_have_one_row_for_each_cross_validated_system(tmp_path):
    factory = RunFactory(tmp_path, fold_sizes=(4, 6, 10))
    runs = [factory.create_external_run("a_vlm", unanswered_count=2), factory.create_run(error_count=7)]
    text = " ".join(write_score_tables(group_runs(runs), create_sources(), tmp_path).split())
    assert "50.0 ± 50.0" in text
    assert "0.0–0.0 83.3 ± 28.9 70.0–100.0" in text
    assert "means over 3 folds" in text
    assert "a_vlm-my-set has no prediction for 2 questions" in text
    columns = "model", "seeds", "folds", "overall", "pooled", "extracted_overall"
    assert pl.read_csv(tmp_path / "scores.csv").select(columns).rows() == [
        ("Linear probe", 1, 3, 50, 65, 50),
        ("a_vlm", None, 3, 0, 0, pytest.approx(250 / 3)),
    ]
    latex = (tmp_path / "scores.tex").read_text()
    assert r"50.0 $\pm$ 50.0" in latex
    assert r"a\_vlm & my-set & -- & 3 & 20 &" in latex


def test_tables_omit_folds_and_breakdowns_by_default(tmp_path):
    text = write_score_tables(group_runs([RunFactory(tmp_path).create_run()]), create_sources(), tmp_path)
    assert "fold" not in text.lower()
    assert "Extracted interval" not in (tmp_path / "scores.tex").read_text()
    assert not (tmp_path / "breakdowns.csv").exists()


def test_breakdown_is_averaged_over_seeds_and_escaped(tmp_path):
    factory = RunFactory(tmp_path, sites=["=1+1"] * 4 + ["b\x1b"] * 16)
    runs = [factory.create_run(seed=0, error_count=4), factory.create_run(seed=1, error_count=2)]
    text = write_score_tables(group_runs(runs), create_sources(), tmp_path)
    assert r"=1+1 4 25.0 b\x1b 16 100.0" in " ".join(text.split())
    assert "Linear probe,my-set,site,'=1+1,4,25.0,," in (tmp_path / "breakdowns.csv").read_text()


def test_breakdown_of_free_text_system_shows_extracted_accuracy(tmp_path):
    run = RunFactory(tmp_path, sites=["a"] * 4 + ["b"] * 16).create_external_run(unanswered_count=1)
    text = " ".join(write_score_tables(group_runs([run]), create_sources(), tmp_path).split())
    assert "a 4 0.0 (extracted 75.0) b 16 0.0 (extracted 100.0)" in text


def test_missing_predictions_are_not_reported_as_constant_answer(tmp_path):
    run = RunFactory(tmp_path).create_external_run(unanswered_count=19)
    text = " ".join(write_score_tables(group_runs([run]), create_sources(), tmp_path).split())
    assert "has no prediction for 19 questions" in text
    assert "gives the same answer" not in text
