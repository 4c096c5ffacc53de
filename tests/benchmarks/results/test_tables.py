import polars as pl

from benchmarks.results.tables import (
    tabulate_accuracy,
    tabulate_graph_answers,
    tabulate_headline,
    tabulate_variants,
)
from pipeline.reporting.runs import group_runs
from tests.pipeline.evaluation.run_factory import FACT, RunFactory


def test_accuracy_is_compared_with_baseline_over_seeds(tmp_path):
    factory = RunFactory(tmp_path)
    runs = [factory.create_run("kg_cmi", seed, error_count=count) for seed, count in enumerate([2, 4])]
    baseline, model = tabulate_accuracy(group_runs([*runs, factory.create_run("baseline", error_count=8)]))
    assert (baseline["Overall"], baseline["Difference"]) == ("60.0", "")
    assert (model["Model"], model["Seeds"], model["Overall"]) == ("KG-CMI", "2", "85.0 ± 7.1")
    assert model["Difference"].startswith("+25.0 (")


def test_graph_answers_are_compared_with_their_network(tmp_path):
    run = RunFactory(tmp_path).create_run("mmcap", error_count=2, network_error_count=6, facts=[FACT])
    (row,) = tabulate_graph_answers(group_runs([run]))
    assert (row["Network alone"], row["With the graph"], row["Difference"][:5]) == ("70.0", "90.0", "+20.0")
    assert (row["Correct citations"], row["Abstentions"]) == ("18 of 20", "0 of 20")


def test_variant_is_compared_with_first_variant_of_its_model(tmp_path):
    factory = RunFactory(tmp_path)
    error_counts = {"full": {"mmcap": 1, "kg_cmi": 2}, "no_graph": {"kg_cmi": 4}}
    groups_by_variant = {
        variant: group_runs(
            factory.create_run(model, parent=variant, error_count=count) for model, count in counts.items()
        )
        for variant, counts in error_counts.items()
    }
    assert [
        [cell.split(" (")[0] for cell in row.values()] for row in tabulate_variants(groups_by_variant)
    ] == [
        ["KG-CMI", "`full`", "90.0", "", "60.0", ""],
        ["KG-CMI", "`no_graph`", "80.0", "-10.0", "20.0", "-40.0"],
        ["MMCAP", "`full`", "95.0", "", "80.0", ""],
    ]


def test_knowledge_columns_are_omitted_if_they_repeat_overall_ones(tmp_path):
    run = RunFactory(tmp_path, content_type=pl.lit("Knowledge")).create_run("vlm")
    (row,) = tabulate_variants({"facts": group_runs([run])})
    assert list(row) == ["Model", "Variant", "Accuracy (n=20)", "Difference"]


def test_headline_has_mean_over_seeds_of_each_model(tmp_path):
    factory = RunFactory(tmp_path)
    runs = [factory.create_run("kg_cmi", seed, error_count=count) for seed, count in enumerate([2, 4])]
    (row,) = tabulate_headline(group_runs([*runs, factory.create_run("baseline", error_count=8)]))
    assert (row["Baseline"], row["KG-CMI"]) == ("60.0", "85.0")
