"""A stage's command, the process group that runs it, and the interfaces of executors."""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Protocol

import psutil


class Resources(StrEnum):
    """The values of a stage's `meta.resources` in dvc.yaml."""

    LIGHT = "light"
    CPU = "cpu"
    GPU = "gpu"
    TRAINING = "training"  # one GPU for each process; the stage resumes from a checkpoint

    @property
    def uses_device(self) -> bool:
        return self in (Resources.GPU, Resources.TRAINING)


@dataclass(frozen=True)
class Task:
    """The command of one stage. `name` is DVC's address, such as `finetune@mmcap-slake-0`."""

    name: str
    command: str
    project_directory: Path
    working_directory: Path
    log_file: Path
    resources: Resources


@dataclass(frozen=True)
class Outcome:
    """The result of a job. `error` is None on success. If `should_requeue`, the task can be started again."""

    error: str | None = None
    should_requeue: bool = False

    @classmethod
    def from_exit_code(cls, exit_code: int) -> Outcome:
        if exit_code < 0:
            return cls(f"terminated by {signal.Signals(-exit_code).name}")
        return cls(f"exit code {exit_code}" if exit_code else None)


class Job(Protocol):
    description: str

    def poll(self) -> Outcome | None:
        """Return the outcome, or None while the job is queued or running."""

    def terminate(self) -> None:
        """Send SIGTERM, on which a training stage writes a checkpoint. Do not wait."""

    def kill(self) -> None:
        """Stop the job without a checkpoint."""


class Executor(Protocol):
    def has_capacity(self, task: Task) -> bool: ...

    def start_job(self, task: Task) -> Job: ...


class ProcessJob:
    """A task in a process group of its own, so that Ctrl-C reaches only the scheduler."""

    def __init__(self, task: Task, environment: Mapping[str, str], description: str = "") -> None:
        self.description = description
        stage_environment = {
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")]),
            "DVC_ROOT": str(task.project_directory),  # a stage then terminates if its parent is killed
            "DVC_STAGE": task.name,
            "PYTHONUNBUFFERED": "1",
        }
        with task.log_file.open("ab") as log:
            # bash execs a simple command. dash would exit on SIGTERM while the stage writes its checkpoint.
            self.process = subprocess.Popen(
                ["bash", "-c", task.command],
                cwd=task.working_directory,
                env={**os.environ, **stage_environment, **environment},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def poll(self) -> Outcome | None:
        if (exit_code := self.process.poll()) is None:
            return None
        self.kill()  # a failed stage may leave processes in its group
        return Outcome.from_exit_code(exit_code)

    def terminate(self) -> None:
        self._signal_group(signal.SIGTERM)

    def kill(self) -> None:
        """Kill the process group, and the ranks, which torchrun starts in sessions of their own."""
        descendants = []
        if self.process.returncode is None:
            descendants = psutil.Process(self.process.pid).children(recursive=True)
        self._signal_group(signal.SIGKILL)
        for process in descendants:
            with suppress(psutil.NoSuchProcess):
                process.kill()

    def _signal_group(self, signal_number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):  # macOS raises the latter for a zombie
            os.killpg(self.process.pid, signal_number)
