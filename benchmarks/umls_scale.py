"""Measure the stages from RRF files to the caption graph, on a synthetic release of UMLS's size.

python -m benchmarks.umls_scale [--scale F] [--directory DIR]
"""

import argparse
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

# Each step imports its own modules, so that its time and memory include only those imports.


def generate_release(directory: Path, scale: float) -> dict:
    from .umls_release import ReleaseGenerator

    generator = ReleaseGenerator(scale)
    generator.write_release(_create_directory(directory / "release"))
    return generator.counts


def run_reader(directory: Path) -> dict:
    from kg.terminology.config import TerminologyConfig
    from kg.terminology.reader import read_terminology

    config = TerminologyConfig(format="umls", path=directory / "release")
    return read_terminology(config, _create_directory(directory / "terminology"))


def run_linker(directory: Path) -> dict:
    from kg.linking.config import LinkConfig
    from kg.linking.link import link_captions

    caption_files = [directory / "release" / "captions.parquet"]
    return link_captions(
        LinkConfig(), directory / "terminology", caption_files, _create_directory(directory / "links")
    )


def run_selection(directory: Path) -> dict:
    from kg.selection.build import build_graph
    from kg.selection.config import SelectionConfig

    return build_graph(
        SelectionConfig(),
        directory / "terminology",
        directory / "links",
        _create_directory(directory / "graph"),
    )


def run_benchmark(directory: Path, scale: float) -> list[dict]:
    """Generate the release unless it exists in `directory`, then measure each step in a new process."""
    scale_file = directory / "scale.txt"
    if not scale_file.exists() or float(scale_file.read_text()) != scale:
        scale_file.unlink(missing_ok=True)
        _measure_step("generate", partial(generate_release, directory, scale))
        scale_file.write_text(str(scale))
    steps = {"read": run_reader, "link": run_linker, "select": run_selection}
    return [_measure_step(name, partial(step, directory)) for name, step in steps.items()]


def _measure_step(name: str, step: Callable[[], dict]) -> dict:
    start_time = time.perf_counter()
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        output_counts, peak_gb = executor.submit(_run_with_peak_memory, step).result()
    seconds = time.perf_counter() - start_time
    print(f"{name:8} {seconds:6.1f} s {peak_gb:5.2f} GB  {output_counts}", flush=True)
    return {"name": name, "seconds": seconds, "peak_gb": peak_gb, "counts": output_counts}


def _run_with_peak_memory(step: Callable[[], dict]) -> tuple[dict, float]:
    output_counts = step()
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return output_counts, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit / 1e9


def _create_directory(directory: Path) -> Path:
    directory.mkdir(parents=True, exist_ok=True)
    return directory


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="fraction of the full size (9 GB on disk)")
    parser.add_argument("--directory", type=Path, help="where to cache the release")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        steps = run_benchmark(arguments.directory or Path(temporary_directory), arguments.scale)
    seconds, peak_gb = sum(step["seconds"] for step in steps), max(step["peak_gb"] for step in steps)
    print(f"{'total':8} {seconds:6.1f} s {peak_gb:5.2f} GB")


if __name__ == "__main__":
    main()
