"""The options that `kgvqa run` and `kgvqa study` share."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field

SCHEDULER_MODULE = "stages.orchestration.scheduling"


@dataclass(frozen=True)
class SlurmOptions:
    """The resources of each submitted stage.

    Attributes:
        gpus: The GPUs of a training job, by default `runtime.processes`. If 0, no job requests a GPU.
        cpus: The cores of each job.
        sbatch: Options of `sbatch`, by their long names. The value True denotes a flag.
    """

    gpus: int | None = None
    cpus: int = 4
    sbatch: Mapping[str, str | bool] = field(default_factory=dict)


@dataclass(frozen=True)
class ExecutionOptions:
    """Where stages run, and how many at a time.

    Attributes:
        jobs: The maximum number of concurrent stages. By default one for each GPU, or unlimited on Slurm.
        slurm: None to run every stage on this machine.
    """

    jobs: int | None = None
    slurm: SlurmOptions | None = None

    def to_json(self) -> str:
        """Return the first argument of SCHEDULER_MODULE."""
        return json.dumps(asdict(self))
