import pytest

from pipeline.reporting.runs import group_runs
from tests.pipeline.evaluation.run_factory import RunFactory


def test_summary_has_mean_and_deviation_over_seeds(tmp_path):
    factory = RunFactory(tmp_path)
    runs = [
        factory.create_run(seed=seed, error_count=error_count) for seed, error_count in enumerate((1, 2, 6))
    ]
    (group,) = group_runs(runs)
    summary = group.compute_summary("Linear probe")
    assert [summary[key] for key in ("dataset", "seeds", "overall")] == ["my-set", 3, 85]
    assert summary["deviation"] == pytest.approx(175**0.5)


@pytest.mark.parametrize("dropped_seed", [0, 1])
def test_seed_without_reranker_contributes_overall_to_network_alone(tmp_path, dropped_seed):
    factory = RunFactory(tmp_path)
    runs = [
        factory.create_run(seed=dropped_seed, error_count=8),
        factory.create_run(seed=1 - dropped_seed, network_error_count=10),
    ]
    assert group_runs(runs)[0].compute_summary("Linear probe")["network_alone"] == 55


def test_summary_averages_seeds_within_each_fold(tmp_path):
    factory = RunFactory(tmp_path, fold_sizes=(4, 6, 10))
    runs = [factory.create_run(seed=0, error_count=4), factory.create_run(seed=1, error_count=10)]
    summary = group_runs(runs)[0].compute_summary("Linear probe")
    expected = {"seeds": 2, "folds": 3, "overall": 50, "deviation": 50, "pooled": 65, "questions": 20}
    assert {key: summary[key] for key in expected} == expected
    assert summary["low"] < summary["pooled"] < summary["high"]


def test_fold_without_closed_questions_is_omitted_from_closed_mean(tmp_path):
    run = RunFactory(tmp_path, fold_sizes=(1, 19)).create_run(error_count=1)
    summary = group_runs([run])[0].compute_summary("Linear probe")
    assert (summary["open"], summary["closed"]) == (50, 100)
