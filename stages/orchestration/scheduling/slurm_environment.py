"""Keep environment variables from changing what Slurm's commands do.

`SBATCH_*` variables override `#SBATCH` lines, which are all that submitit writes. `SQUEUE_*` and `SCANCEL_*`
variables filter jobs, and `SLURM_CLUSTERS` redirects every command.
"""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

import submitit

from pipeline.errors import InputError

# Suffixes of the SBATCH_* variables that would break the submission, tracking or stopping of a job.
RESERVED_SUFFIXES = (
    "ARRAY_INX", "CPUS_PER_GPU", "ERROR", "JOB_NAME", "OPEN_MODE", "OUTPUT", "REQUEUE", "SIGNAL", "WAIT",
)  # fmt: skip
# Options whose variable is not named after them.
OPTION_SUFFIXES = {"TIME": "TIMELIMIT", "MEM": "MEM_PER_NODE", "CLUSTER": "CLUSTERS"}
# The variables of a group request the same resource.
SUFFIX_GROUPS = (
    {"MEM_PER_NODE", "MEM_PER_CPU", "MEM_PER_GPU"},
    {"GPUS", "GPUS_PER_NODE", "GPUS_PER_TASK", "GRES"},
)


@contextmanager
def isolate_sbatch(option_names: Iterable[str]) -> Iterator[None]:
    """Unset an enclosing job's variables, and the user's defaults that conflict with `option_names`."""
    suffixes = {name.upper().replace("-", "_") for name in option_names}
    suffixes = {OPTION_SUFFIXES.get(suffix, suffix) for suffix in suffixes}
    suffixes = suffixes.union(RESERVED_SUFFIXES, *(group for group in SUFFIX_GROUPS if group & suffixes))
    defaults = {
        name: value
        for name, value in os.environ.items()
        if name.startswith(("SLURM_CONF", "SBATCH_")) and name.removeprefix("SBATCH_") not in suffixes
    }
    with submitit.helpers.clean_env():
        os.environ.update(defaults)
        yield


def create_client_environment() -> dict[str, str]:
    """Return the environment of `squeue` and `scancel`."""
    prefixes = ("SQUEUE_", "SCANCEL_", "SLURM_CLUSTERS")
    return {name: value for name, value in os.environ.items() if not name.startswith(prefixes)}


def get_cluster(sbatch_options: Mapping[str, str | bool]) -> str | None:
    """Return the cluster that `sbatch` submits to, or None for the local one."""
    cluster = sbatch_options.get("clusters") or sbatch_options.get("cluster") or os.getenv("SBATCH_CLUSTERS")
    if cluster is True or (cluster and ("," in cluster or cluster == "all")):
        raise InputError(
            f"--sbatch clusters or SBATCH_CLUSTERS is {cluster!r}, but job ids are unique only within a "
            "cluster. Name one cluster."
        )
    return cluster or None
