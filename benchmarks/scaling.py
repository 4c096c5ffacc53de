"""Time every stage on generated data of two sizes, and measure pretraining's memory at two pair counts.

python -m benchmarks.scaling
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import networkx as nx
import numpy as np
import polars as pl
from dvc.repo import Repo

from pipeline.data.datasets.synthetic.generate import generate_demo
from pipeline.data.images.image_cache import ARRAY_FILE, KEYS_FILE
from pipeline.json_io import write_json
from pipeline.paths import ARTIFACTS, DEMO_DIRECTORY, ArtifactPaths
from pipeline.project.create import create_project
from pipeline.project.settings import get_profile_file, read_settings, write_settings

SCALES = (0.5, 5)
PAIR_COUNTS = (2_000, 200_000)
PROFILE_FILE = get_profile_file("demo")
DEMO_STAGES = ("fingerprint_demo", "demo_data")  # skipped: they would overwrite the scaled data


def create_scaled_project(root: Path, scale: float) -> list[list[str]]:
    """Create a demo project that trains for one epoch. Return its stages' arguments in topological order."""
    create_project(root)
    generate_demo(root / DEMO_DIRECTORY, scale)
    profile = read_settings(root / PROFILE_FILE)
    profile["vision"]["layers"] = 2
    for section in profile.values():
        if "training" in section:
            section["training"].update(epochs=1, validations=1)
    write_settings(root / PROFILE_FILE, profile)
    stages = nx.dfs_postorder_nodes(Repo(str(root)).index.graph)  # its edges point to dependencies
    return [
        stage.cmd.removeprefix("python -m stages").split()
        for stage in stages
        if stage.name not in DEMO_STAGES
    ]


def measure_stage(root: Path, arguments: list[str]) -> tuple[float, float]:
    """Run a stage, and return its duration in seconds and its peak memory in gigabytes."""
    start_time = time.perf_counter()
    command = [sys.executable, "-m", "stages", *arguments]
    _, status, resource_usage = os.wait4(
        subprocess.Popen(command, cwd=root, stdout=subprocess.DEVNULL).pid, 0
    )
    if status:
        raise RuntimeError(f"The stage `{' '.join(arguments)}` failed.")
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return time.perf_counter() - start_time, resource_usage.ru_maxrss * bytes_per_unit / 1e9


def resample_caption_pairs(artifacts: ArtifactPaths, pair_count: int) -> None:
    """Resample to `pair_count` caption pairs with distinct keys, and all-zero features in a sparse file."""
    keys = pl.int_range(pair_count, eager=True).cast(pl.String)
    for file, key_columns in (
        (artifacts.get_caption_pairs("demo"), ["image", "key"]),
        (artifacts.get_graph_table("captions"), ["key"]),
        (artifacts.get_image_index("captions", "demo"), ["image", "digest"]),
    ):
        rows = pl.read_parquet(file).head(100).sample(pair_count, with_replacement=True, seed=0)
        rows.with_columns(keys.alias(name) for name in key_columns).write_parquet(file)
    cache_directory = artifacts.get_image_cache("captions", "demo")
    shape = np.load(cache_directory / ARRAY_FILE, mmap_mode="r").shape[1:]
    np.lib.format.open_memmap(cache_directory / ARRAY_FILE, "w+", np.float16, (pair_count, *shape))
    write_json(cache_directory / KEYS_FILE, keys.to_list())


def main() -> None:
    with TemporaryDirectory() as directory:
        small_root, large_root = (Path(directory, str(scale)) for scale in SCALES)
        create_scaled_project(large_root, SCALES[1])
        print(f"{'Stage':28}{'Seconds':>9}{'At 10×':>9}{'GB':>7}{'At 10×':>8}")
        for arguments in create_scaled_project(small_root, SCALES[0]):
            small_seconds, small_gb = measure_stage(small_root, arguments)
            large_seconds, large_gb = measure_stage(large_root, arguments)
            columns = f"{small_seconds:9.1f}{large_seconds:9.1f}{small_gb:7.2f}{large_gb:8.2f}"
            print(f"{' '.join(arguments):28}{columns}", flush=True)

        profile = read_settings(small_root / PROFILE_FILE)
        profile["pretrain"]["training"].update(steps=40, held_out=0.001)
        write_settings(small_root / PROFILE_FILE, profile)
        measure_stage(small_root, ["check"])  # copies the new settings to the stage's record
        for pair_count in PAIR_COUNTS:
            resample_caption_pairs(ArtifactPaths(small_root / ARTIFACTS.root), pair_count)
            _, peak_gb = measure_stage(small_root, ["pretrain"])
            print(f"40 steps of pretraining on {pair_count:,} pairs: {peak_gb:.2f} GB", flush=True)


if __name__ == "__main__":
    main()
