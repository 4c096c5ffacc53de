"""Commands that plan and run the pipeline."""

import re
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..errors import InputError
from ..paths import STUDIES_DIRECTORY
from ..project.execution_options import SCHEDULER_MODULE, ExecutionOptions, SlurmOptions
from .console import print_escaped
from .setup import exec_project_module


class ExecutorName(StrEnum):
    LOCAL = "local"
    SLURM = "slurm"


SLURM_PANEL = "With --executor slurm"
TargetsArgument = Annotated[
    list[str] | None, Argument(help="Stages of dvc.yaml, as for `dvc repro`.", show_default="all")
]
JobsOption = Annotated[
    int | None,
    Option(
        "--jobs",
        "-j",
        min=1,
        help="The maximum number of concurrent stages.",
        show_default="one for each GPU, or 1; unlimited on Slurm",
    ),
]
ExecutorOption = Annotated[ExecutorName | None, Option(help="Where stages run.", show_default="local")]
PartitionOption = Annotated[str | None, Option(help="The partition.", rich_help_panel=SLURM_PANEL)]
TimeOption = Annotated[
    str | None,
    Option(
        "--time",
        help="Each job's time limit, such as 12:00:00. Training continues in a new job.",
        rich_help_panel=SLURM_PANEL,
    ),
]
GpusOption = Annotated[
    int | None,
    Option(
        min=0,
        help="GPUs for each training job. With 0, no job requests one.",
        show_default="runtime.processes",
        rich_help_panel=SLURM_PANEL,
    ),
]
CpusOption = Annotated[
    int | None,
    Option(
        min=1, help="Cores for each job.", show_default=str(SlurmOptions.cpus), rich_help_panel=SLURM_PANEL
    ),
]
MemoryOption = Annotated[
    str | None, Option(help="Memory for each job, such as 64G.", rich_help_panel=SLURM_PANEL)
]
SbatchOption = Annotated[
    list[str] | None,
    Option(
        metavar="NAME=VALUE",
        help="Another option of sbatch, such as account=lab. May be repeated.",
        rich_help_panel=SLURM_PANEL,
    ),
]


def parse_execution_options(
    jobs: int | None,
    executor: ExecutorName | None,
    partition: str | None,
    time_limit: str | None,
    gpus: int | None,
    cpus: int | None,
    memory: str | None,
    sbatch: list[str] | None,
) -> ExecutionOptions:
    named_options = {"partition": partition, "time": time_limit, "mem": memory}
    entries = [*(f"{name}={value}" for name, value in named_options.items() if value), *(sbatch or [])]
    if executor != ExecutorName.SLURM:
        if entries or gpus is not None or cpus:
            raise InputError(
                "--partition, --time, --gpus, --cpus, --memory and --sbatch require --executor slurm. "
                "On this machine, select GPUs with CUDA_VISIBLE_DEVICES."
            )
        return ExecutionOptions(jobs)
    sbatch_options: dict[str, str | bool] = {}
    for entry in entries:
        if not (match := re.fullmatch(r"(?:--)?([a-z][a-z_-]+)(?:=(.+))?", entry)):
            raise InputError(f"{entry!r} is not an option of sbatch. Write NAME=VALUE, on one line.")
        sbatch_options[match[1]] = match[2] or True
    return ExecutionOptions(jobs, SlurmOptions(gpus, cpus or SlurmOptions.cpus, sbatch_options))


def print_plan(targets: TargetsArgument = None) -> None:
    """List the stages that would run, why, and for about how long. Change nothing."""
    exec_project_module("stages.orchestration.planning", targets or [])


def run_stages(
    targets: TargetsArgument = None,
    jobs: JobsOption = None,
    executor: ExecutorOption = None,
    partition: PartitionOption = None,
    time_limit: TimeOption = None,
    gpus: GpusOption = None,
    cpus: CpusOption = None,
    memory: MemoryOption = None,
    sbatch: SbatchOption = None,
) -> None:
    """Do what `dvc repro` does, with independent stages running concurrently."""
    options = parse_execution_options(jobs, executor, partition, time_limit, gpus, cpus, memory, sbatch)
    exec_project_module(SCHEDULER_MODULE, [options.to_json(), *(targets or [])])


def run_study_variants(
    name: Annotated[str, Argument(help="A study in studies.yaml.")],
    variants: Annotated[
        list[str] | None, Option("--variant", help="Run only this variant. May be repeated.")
    ] = None,
    seeds: Annotated[
        list[int] | None, Option("--seed", min=0, help="Override the seeds of params.yaml. May be repeated.")
    ] = None,
    share_stage_one: Annotated[
        bool, Option("--one-stage-one", help="Apply the seeds to fine-tuning only.")
    ] = False,
    jobs: Annotated[
        int | None,
        Option("--jobs", "-j", min=1, help="Run this many stages of a variant concurrently, as `run` does."),
    ] = None,
    executor: ExecutorOption = None,
    partition: PartitionOption = None,
    time_limit: TimeOption = None,
    gpus: GpusOption = None,
    cpus: CpusOption = None,
    memory: MemoryOption = None,
    sbatch: SbatchOption = None,
) -> None:
    """Run an ablation or a hyperparameter sweep, and tabulate its scores."""
    from ..project.study import read_study, run_study
    from ..reporting.study import write_study_tables

    options = parse_execution_options(jobs, executor, partition, time_limit, gpus, cpus, memory, sbatch)
    run_study(
        Path(), name, variants or [], seeds or [], share_stage_one, options if jobs or executor else None
    )
    study = read_study(Path(), name)
    print_escaped(write_study_tables(STUDIES_DIRECTORY / name, list(study.variants), study.compare_with))
