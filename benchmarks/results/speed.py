"""The experiments that measure time. Those on elapsed time require an otherwise idle machine."""

import resource
from collections.abc import Sequence
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from pipeline.paths import get_run_name
from pipeline.project.create import create_project
from pipeline.project.workspace import reproduce_scores
from pipeline.reporting.study import get_display_name

from ..catalog import run_benchmarks
from ..harness import ResultRow
from .project import PAPER_MODELS, SMALL_MODELS, update_params
from .record import Tables


def measure_cold_runs(directory: Path) -> Tables:
    """Measure the CPU time of each part of a first `dvc repro` on SLAKE, and of the whole demo."""
    update_params(directory, ["slake"], {"models": SMALL_MODELS, "score_on": "validation"})
    targets_by_part = {
        "SLAKE: reading and encoding its images": ["audit", "encode_images"],
        "SLAKE: the graph, encoding the captions' images, and pretraining": ["pretrain"],
    } | {
        f"SLAKE: training and scoring {get_display_name(model)}": [f"card@{get_run_name(model, 'slake', 0)}"]
        for model in SMALL_MODELS
    }
    minutes = {part: measure_cpu_minutes(directory, targets) for part, targets in targets_by_part.items()}
    minutes["SLAKE: total"] = sum(minutes.values())
    with TemporaryDirectory() as demo_directory:
        create_project(Path(demo_directory))
        minutes["The demo"] = measure_cpu_minutes(Path(demo_directory), [])
    return {"cold_runs": [{"Work": part, "CPU-minutes": f"{value:.1f}"} for part, value in minutes.items()]}


def measure_cpu_minutes(directory: Path, targets: Sequence[str]) -> float:
    """Run `dvc repro` without restoring any stage from the cache."""
    initial_usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    reproduce_scores(directory, "The cold run", None, ["--no-run-cache", *targets])
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (usage.ru_utime + usage.ru_stime - initial_usage.ru_utime - initial_usage.ru_stime) / 60


def measure_speed(name: str, benchmark_names: Sequence[str], directory: Path) -> Tables:
    return {
        name: [
            {
                "Name": f"`{row['name']}`",
                "Input": row["size"],
                "Baseline": row["baseline"],
                "Speedup": f"{row['ratio']:.1f}×",
                "Our seconds": format_seconds(row["seconds"]),
                "Its seconds": format_seconds(row["baseline_seconds"]),
            }
            for row in run_on_slake(directory, benchmark_names)
        ]
    }


def measure_waits(directory: Path) -> Tables:
    return {
        "waits": [
            {
                "Operation": row["size"],
                "Seconds": format_seconds(row["seconds"]),
                "Target": format_seconds(row["baseline_seconds"]),
            }
            for row in run_on_slake(directory, ["waits"])
        ]
    }


def run_on_slake(directory: Path, benchmark_names: Sequence[str]) -> list[ResultRow]:
    """Run the benchmarks, which reproduce the stages that they need."""
    update_params(directory, ["slake"], {"models": PAPER_MODELS})
    with chdir(directory):
        return list(run_benchmarks(benchmark_names))


def format_seconds(seconds: float) -> str:
    return f"{seconds:.3g}" if seconds < 100 else f"{seconds:,.0f}"
