import polars as pl
import pytest

from pipeline.evaluation.compare import Comparison
from pipeline.json_io import write_json
from pipeline.reporting.headline import PairedDifference, compute_headline
from pipeline.reporting.runs import group_runs
from tests.pipeline.evaluation.run_factory import AUDIT, FACT, RunFactory, create_sources


def create_headline(*runs):
    sources = create_sources()
    sources["models"]["baseline"] = {"display_name": "Baseline"}
    return compute_headline(group_runs(runs), sources)


@pytest.mark.parametrize(("error_count", "is_significant"), [(0, False), (2, False), (14, True)])
def test_difference_is_significant_only_if_interval_excludes_zero(tmp_path, error_count, is_significant):
    factory = RunFactory(tmp_path)
    headline = create_headline(factory.create_run("baseline"), factory.create_run(error_count=error_count))
    (difference,) = headline.differences
    assert (headline.name, headline.score, difference.name) == ("Baseline", 100, "Linear probe")
    assert (difference.comparison.difference, difference.is_significant) == (5 * error_count, is_significant)


def test_difference_on_single_image_is_not_tested(tmp_path):
    factory = RunFactory(tmp_path, image=pl.lit("0.png"))
    headline = create_headline(factory.create_run(), factory.create_run("baseline", error_count=20))
    assert (headline.differences[0].is_significant, headline.indistinguishable_names) == (None, [])
    assert headline.differences[0].format_interval().startswith("no interval")


def test_ranking_uses_mean_over_seeds(tmp_path):
    factory = RunFactory(tmp_path)
    seeds = [factory.create_run(seed=seed, error_count=count) for seed, count in enumerate((0, 10))]
    headline = create_headline(*seeds, factory.create_run("baseline", error_count=4))
    assert (headline.name, headline.score, headline.differences[0].comparison.first) == ("Baseline", 80, 75)


def test_external_system_that_answers_in_sentences_can_rank_first(tmp_path):
    factory = RunFactory(tmp_path)
    external_run = factory.create_external_run(unanswered_count=1)
    headline = create_headline(factory.create_run(error_count=14), external_run)
    assert external_run.metrics["accuracy"]["overall"] == 0
    assert (headline.name, headline.score, headline.metric_label) == ("vlm", 95, "extracted accuracy")
    assert headline.differences[0].comparison.difference == 65
    assert "has no prediction for 1 " in headline.caveats[-1]


def test_lead_with_graph_answers_has_difference_of_networks(tmp_path):
    factory = RunFactory(tmp_path)
    graph_run = factory.create_run(network_error_count=6, facts=[FACT])
    caveat = create_headline(graph_run, factory.create_run("baseline", error_count=4)).caveats[-1]
    assert "and Baseline does not. The networks alone differ by -10.0 points" in caveat


def test_only_leaking_split_has_caveat(tmp_path):
    run = RunFactory(tmp_path).create_run()
    assert "4 of 20 test questions leaked" in create_headline(run).caveats[0]
    write_json(run.directory / "audit.json", AUDIT | {"leaked_questions": 0})
    assert create_headline(run).caveats == []


@pytest.mark.parametrize(("bound", "expected"), [(0.0312, "+0.03"), (0.0021, "+0.002"), (0, "0.0")])
def test_bound_near_zero_is_not_rounded_to_zero(bound, expected):
    difference = PairedDifference("other", Comparison(1000, 80, 82, 2, [bound, 4.01], 0.049))
    assert difference.format_interval() == f"95% interval {expected} to +4.0"
