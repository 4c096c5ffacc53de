"""Look up benchmarks by name, run them and print their rows."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pkgutil import resolve_name

from pipeline.startup import configure_process
from stages.orchestration.runner.processes import disable_malloc_trimming

from .harness import ResultRow

# Each function is imported on demand. It takes the listed arguments, followed by the profile's name.
BENCHMARKS = {
    "scan": ("scan:benchmark_scan",),
    "egat": ("egat:benchmark_egat",),
    "link": ("link:benchmark_linking",),
    "transe": ("transe:benchmark_transe",),
    "umls": ("umls:benchmark_umls_reader",),
    "triples": ("triples:benchmark_triple_store",),
    "pretrain": ("training:benchmark_training", "pretrain"),
    "finetune_mmcap": ("training:benchmark_training", "mmcap"),
    "finetune_kg_cmi": ("training:benchmark_training", "kg_cmi"),
    "contention": ("contention:benchmark_contention",),
    "answer": ("inference:benchmark_prediction",),
    "vlm": ("vlm:benchmark_vlm",),
    "waits": ("inference:benchmark_latency",),
}
HEADER = f"{'Name':16}{'Size':42}{'Baseline':24}   Ratio       Ours     Theirs     Ours   Theirs"
ROW_FORMAT = (
    "{name:16}{size:42}{baseline:24}{ratio:7.1f}×{seconds:9.3f} s{baseline_seconds:9.3f} s"
    "{mb:6} MB{baseline_mb:6} MB"
)


def run_benchmarks(names: Sequence[str], profile: str | None = None) -> Iterator[ResultRow]:
    """Run each benchmark in a process of its own, which isolates the memory measurements."""
    print(HEADER, flush=True)
    for name in names:
        with ProcessPoolExecutor(1, get_context("spawn")) as executor:
            yield from executor.submit(run_benchmark, name, profile).result()


def run_benchmark(name: str, profile: str | None) -> list[ResultRow]:
    configure_process()  # these two match the pipeline stages, and also apply to the baselines
    disable_malloc_trimming()
    function_path, *arguments = BENCHMARKS[name]
    rows = []
    for row in resolve_name(f"benchmarks.{function_path}")(*arguments, profile):
        print(ROW_FORMAT.format(**row), flush=True)
        rows.append(row)
    return rows
