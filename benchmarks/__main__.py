"""Time kgvqa against baselines, on the project in the working directory."""

import argparse
import sys
from importlib.util import find_spec
from pathlib import Path

from pipeline.json_io import write_json

from .catalog import BENCHMARKS, run_benchmarks

GPU_MODELS = ["pretrain", "mmcap", "kg_cmi", "vlm"]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"gpu, or by default all of: {', '.join(BENCHMARKS)}"
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the rows to this file")
    parser.add_argument("--profile", help="train this profile's models, on a graph of the paper's size")
    parser.add_argument(
        "--size", choices=["paper", "tiny"], default="paper", help="for `gpu`; tiny also runs on a CPU"
    )
    parser.add_argument("--device", default="auto", help="for `gpu`: as runtime.device, such as cuda:1")
    parser.add_argument(
        "--model", action="append", choices=GPU_MODELS, help="for `gpu`: run only this model; repeatable"
    )
    arguments = parser.parse_args()
    if "gpu" in arguments.names:
        if len(arguments.names) > 1:
            parser.error("gpu prints a separate table. Run it without other names.")
        from .gpu import check_machine

        check_machine(arguments.model or GPU_MODELS, arguments.size, arguments.device, arguments.json)
        return
    if unknown_names := set(arguments.names) - set(BENCHMARKS):
        parser.error(f"unknown benchmark {min(unknown_names)}. Choose from gpu, {', '.join(BENCHMARKS)}.")
    names, rows = arguments.names or list(BENCHMARKS), []
    for name, package in (("scan", "mambapy"), ("vlm", "trl")):
        if name in names and not find_spec(package):
            sys.exit(
                f"The baseline of {name}, {package}, is missing. Run `pip install -r requirements-dev.txt`."
            )
    for row in run_benchmarks(names, arguments.profile):
        rows.append(row)
        if arguments.json:
            write_json(arguments.json, rows)


if __name__ == "__main__":
    main()
