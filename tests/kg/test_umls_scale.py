import pytest

from benchmarks import umls_scale


@pytest.mark.slow
def test_benchmark_builds_graph_and_reuses_release(tmp_path):
    terminology, links, graph = (step["counts"] for step in umls_scale.run_benchmark(tmp_path, scale=0.005))
    assert (terminology["concepts"], links["captions"]) == (17_000, 1_000)
    assert graph["edges"] > graph["nodes"] > 0

    modification_time = (tmp_path / "release" / "MRREL.RRF").stat().st_mtime_ns
    edges = (tmp_path / "graph" / "edges.parquet").read_bytes()
    umls_scale.run_benchmark(tmp_path, scale=0.005)
    assert (tmp_path / "release" / "MRREL.RRF").stat().st_mtime_ns == modification_time
    assert (tmp_path / "graph" / "edges.parquet").read_bytes() == edges
