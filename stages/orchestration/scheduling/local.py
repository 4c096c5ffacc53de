"""Run stages on this machine, each on its own GPUs or share of the cores."""

import os
from functools import cached_property

import joblib

from pipeline.runtime import RuntimeConfig

from .tasks import ProcessJob, Resources, Task


def list_visible_gpus() -> list[str]:
    """Return the identifier of each CUDA GPU, as CUDA_VISIBLE_DEVICES expects it."""
    import torch

    gpu_count = torch.cuda.device_count()
    if identifiers := os.environ.get("CUDA_VISIBLE_DEVICES"):
        return [identifier.strip() for identifier in identifiers.split(",")][:gpu_count]
    return list(map(str, range(gpu_count)))


class LocalExecutor:
    """Allocate slots to stages that use a device. A slot is a GPU or, without one, a share of the cores.

    The thread count can change a result's rounding, so it depends on `jobs` and the stage, never on timing.
    """

    def __init__(self, jobs: int | None, runtime: RuntimeConfig) -> None:
        self.jobs, self.runtime = jobs, runtime
        self.allocations: dict[ProcessJob, list[int]] = {}

    @cached_property
    def gpus(self) -> list[str]:
        if self.runtime.device == "cpu":
            return []
        gpus, index = list_visible_gpus(), self.runtime.device.partition(":")[2]
        return gpus[int(index) : int(index) + 1] if index else gpus

    @cached_property
    def job_limit(self) -> int:
        return self.jobs or max(1, len(self.gpus) // self.runtime.processes)

    @property
    def slot_count(self) -> int:
        return len(self.gpus) or self.job_limit

    def has_capacity(self, task: Task) -> bool:
        self.allocations = {
            job: slots for job, slots in self.allocations.items() if job.process.returncode is None
        }
        if not self.allocations:
            return True
        required_count = self._count_required_slots(task)
        return len(self.allocations) < self.job_limit and (
            not required_count or required_count <= len(self._list_free_slots())
        )

    def start_job(self, task: Task) -> ProcessJob:
        required_count = self._count_required_slots(task)
        slots = self._list_free_slots()[:required_count] if required_count else []
        environment = self._create_environment(task, slots) if slots else {}
        job = ProcessJob(task, environment, " ".join(f"{key}={value}" for key, value in environment.items()))
        self.allocations[job] = slots
        return job

    def _count_required_slots(self, task: Task) -> int:
        if not task.resources.uses_device or self.job_limit == 1:
            return 0
        is_training = task.resources == Resources.TRAINING
        if is_training and self.runtime.accelerate_config:
            return self.slot_count
        if self.gpus:
            return min(self.runtime.processes, self.slot_count) if is_training else 1
        # Later stages wait for a stage with a single instance, such as `pretrain`, so it uses every core.
        return 1 if "@" in task.name else self.slot_count

    def _list_free_slots(self) -> list[int]:
        return sorted(set(range(self.slot_count)).difference(*self.allocations.values()))

    def _create_environment(self, task: Task, slots: list[int]) -> dict[str, str]:
        if len(slots) == self.slot_count:
            return {}
        environment = {}
        if self.gpus:
            environment["CUDA_VISIBLE_DEVICES"] = ",".join(self.gpus[slot] for slot in slots)
        share_count = min(self.job_limit, self.slot_count // len(slots))
        core_count = joblib.cpu_count(only_physical_cores=True) // share_count
        return environment | get_thread_environment(task, core_count, self.runtime)


def get_thread_environment(task: Task, core_count: int, runtime: RuntimeConfig) -> dict[str, str]:
    """Divide `core_count` among the processes of `task`, unless the user has set OMP_NUM_THREADS."""
    process_count = runtime.processes if task.resources == Resources.TRAINING else 1
    return {"OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS") or str(max(1, core_count // process_count))}
