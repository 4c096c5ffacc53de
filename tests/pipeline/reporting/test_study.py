import polars as pl

from pipeline.reporting.study import write_study_tables
from tests.pipeline.evaluation.run_factory import RunFactory


def test_study_differences_ignore_reranker(tmp_path):
    factory = RunFactory(tmp_path)
    factory.create_run(parent="study/first", error_count=0, network_error_count=5)
    factory.create_run(parent="study/second", error_count=5, network_error_count=0)
    write_study_tables(tmp_path / "study", ["first", "second"])
    row = pl.read_csv(tmp_path / "study/scores.csv").row(-1, named=True)
    assert (row["variant"], row["difference"], row["knowledge_difference"]) == ("second", 25, 100)


def test_network_alone_comparison_allows_different_splits(tmp_path):
    for variant, error_count in (("first", 0), ("second", 2)):
        factory = RunFactory(tmp_path / variant, question=pl.lit(variant))
        factory.create_run(parent=f"../study/{variant}", error_count=error_count, network_error_count=5)
    write_study_tables(tmp_path / "study", ["first", "second"], "network_alone")
    assert pl.read_csv(tmp_path / "study/scores.csv")["difference"].to_list() == [25, 15]
