"""Run experiments on public data, record their tables in docs/results.json, and render the docs."""

import argparse
import sys
from pathlib import Path

from pipeline.errors import InputError

from .experiments import EXPERIMENTS
from .project import open_project
from .record import describe_machine, get_clean_commit, record_experiment


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.results", description=__doc__)
    parser.add_argument(
        "names", nargs="*", choices=EXPERIMENTS, metavar="NAME", help=f"by default: {' '.join(EXPERIMENTS)}"
    )
    parser.add_argument("--data", type=Path, required=True, help="as for `kgvqa configure --data`")
    arguments = parser.parse_args()
    try:
        for name in arguments.names or EXPERIMENTS:
            commit = get_clean_commit()
            with open_project(name, arguments.data.expanduser().resolve()) as project_directory:
                tables = EXPERIMENTS[name](project_directory)
                record_experiment(name, {"commit": commit, "machine": describe_machine(), "tables": tables})
    except InputError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
