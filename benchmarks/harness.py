"""Compare a candidate's result, median time and peak memory with those of baselines."""

import ctypes
import gc
import platform
import threading
import time
from collections.abc import Callable, Mapping
from statistics import median
from typing import Any, NamedTuple

import psutil

ResultRow = dict[str, Any]
Workload = Callable[[], Any]
MAX_REPETITIONS = 7
TIME_BUDGET_SECONDS = 6  # for each workload, which is timed at least once
NEGLIGIBLE_WARMUP_SECONDS = 45  # a baseline's first run counts as a timing if it takes longer than this
MEMORY_POLL_SECONDS = 0.02


class Measurement(NamedTuple):
    result: Any
    seconds: float
    peak_mb: int  # the growth of the process's resident memory


def compare_timings(
    name: str,
    input_description: str,
    candidate: Workload,
    baselines: Mapping[str, Workload],
    check_results: Callable[[Any, Any], None],
) -> list[ResultRow]:
    """Warm up each workload, time them in interleaved runs, and return one row for each baseline.

    Args:
        name: The benchmark's name.
        input_description: A description of the input.
        candidate: Runs kgvqa's implementation.
        baselines: The alternatives, by label.
        check_results: Takes the candidate's result and a baseline's, and raises if the candidate's is worse.
    """
    workloads = [candidate, *baselines.values()]
    candidate_warmup, *baseline_warmups = map(measure_time_and_memory, workloads)
    for warmup in baseline_warmups:
        check_results(candidate_warmup.result, warmup.result)
    timings: list[list[float]] = [[]]
    timings += [[run.seconds] if run.seconds > NEGLIGIBLE_WARMUP_SECONDS else [] for run in baseline_warmups]
    for _ in range(MAX_REPETITIONS):
        for workload, durations in zip(workloads, timings, strict=True):
            if sum(durations) < TIME_BUDGET_SECONDS:
                durations.append(measure_seconds(workload))
    candidate_seconds, *baseline_medians = map(median, timings)
    return [
        create_result_row(
            name,
            input_description,
            label,
            candidate_seconds,
            seconds,
            candidate_warmup.peak_mb,
            warmup.peak_mb,
        )
        for label, seconds, warmup in zip(baselines, baseline_medians, baseline_warmups, strict=True)
    ]


def create_result_row(
    name: str,
    input_description: str,
    baseline_name: str,
    seconds: float,
    baseline_seconds: float,
    peak_mb: int,
    baseline_peak_mb: int,
) -> ResultRow:
    return {
        "name": name,
        "size": input_description,
        "baseline": baseline_name,
        "ratio": round(baseline_seconds / seconds, 2),
        "seconds": round(seconds, 4),
        "baseline_seconds": round(baseline_seconds, 4),
        "mb": peak_mb,
        "baseline_mb": baseline_peak_mb,
    }


def measure_seconds(workload: Workload) -> float:
    start_time = time.perf_counter()
    workload()
    return time.perf_counter() - start_time


def measure_time_and_memory(workload: Workload) -> Measurement:
    """Run `workload` once, while a thread samples the process's resident memory."""
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
    process, stop_event = psutil.Process(), threading.Event()
    rss_samples = [process.memory_info().rss]

    def poll_memory() -> None:
        while not stop_event.wait(MEMORY_POLL_SECONDS):
            rss_samples.append(process.memory_info().rss)

    threading.Thread(target=poll_memory, daemon=True).start()
    start_time = time.perf_counter()
    try:
        result = workload()
    finally:
        stop_event.set()
    seconds = time.perf_counter() - start_time
    peak_bytes = max(*rss_samples, process.memory_info().rss) - rss_samples[0]
    return Measurement(result, seconds, round(peak_bytes / 1e6))


def require(condition: Any, message: str) -> None:
    """Raise AssertionError unless `condition` is true, even under `python -O`."""
    if not condition:
        raise AssertionError(message)
