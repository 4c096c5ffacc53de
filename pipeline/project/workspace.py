"""The working copy of a project in which studies run. It shares the project's DVC cache."""

import fcntl
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..paths import (
    ARTIFACTS,
    DEMO_DIRECTORY,
    DVC_FILE,
    PARAMS_FILE,
    PROFILES_DIRECTORY,
    REPORTS_DIRECTORY,
    REVISIONS_FILE,
    STATE_DIRECTORY,
    STUDIES_DIRECTORY,
)
from .execution_options import SCHEDULER_MODULE, ExecutionOptions
from .prepare import remove_corrupt_rwlock
from .signals import record_signals

WORKSPACE_DIRECTORY = STATE_DIRECTORY / "study"
LOCK_FILE = STATE_DIRECTORY / "study.lock"
DATA_DIRECTORY = DEMO_DIRECTORY.parent
COPIED_DIRECTORIES = (Path("kg"), Path("pipeline"), Path("stages"), PROFILES_DIRECTORY)
COPIED_FILES = (DVC_FILE, Path(".dvcignore"))
UNLINKED_PATHS = {
    *COPIED_DIRECTORIES, *COPIED_FILES, Path("dvc.lock"), PARAMS_FILE, ARTIFACTS.root, REPORTS_DIRECTORY,
    STUDIES_DIRECTORY, DATA_DIRECTORY, DEMO_DIRECTORY,
}  # fmt: skip


@contextmanager
def lock_workspace(project_directory: Path) -> Iterator[None]:
    """Hold the workspace's lock, which the operating system releases even if the process is killed.

    Raises:
        InputError: If another process holds it.
    """
    (project_directory / STATE_DIRECTORY).mkdir(exist_ok=True)
    with (project_directory / LOCK_FILE).open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(
                "Another `kgvqa study` is running in this project. Wait for it, or use a copy of the project."
            ) from None
        # DVC inherits the descriptor, so the lock is also held while DVC outlives this process.
        os.set_inheritable(file.fileno(), True)
        yield


def prepare_workspace(project_directory: Path) -> Path:
    """Copy the project's code and profiles to the workspace, and return the workspace's path.

    Other inputs are symlinked, so relative paths resolve identically and DVC's run cache stays valid.
    """
    workspace = project_directory / WORKSPACE_DIRECTORY
    for directory in (Path(".dvc"), DATA_DIRECTORY):
        (workspace / directory).mkdir(parents=True, exist_ok=True)
    for directory in COPIED_DIRECTORIES:
        shutil.rmtree(workspace / directory, ignore_errors=True)
        shutil.copytree(project_directory / directory, workspace / directory)
    for file in COPIED_FILES:
        shutil.copyfile(project_directory / file, workspace / file)
    paths = {*project_directory.glob("[!.]*"), *(project_directory / DATA_DIRECTORY).glob("*")}
    for path in paths | {project_directory / REVISIONS_FILE}:  # the study may create that file
        relative_path = path.relative_to(project_directory)
        if relative_path not in UNLINKED_PATHS and not (workspace / relative_path).is_symlink():
            (workspace / relative_path).symlink_to(path)
    (workspace / ".dvc/config").write_text(
        "[core]\nno_scm = true\nanalytics = false\ncheck_update = false\n"
        f'[cache]\ndir = "{get_dvc_cache_directory(project_directory)}"\n'
    )
    return workspace


def get_dvc_cache_directory(project_directory: Path) -> str:
    command = [sys.executable, "-m", "dvc", "cache", "dir"]
    return subprocess.check_output(command, cwd=project_directory, text=True).strip()


def reproduce_scores(
    workspace: Path, label: str, options: ExecutionOptions | None, targets: Sequence[str] = ("evaluate",)
) -> None:
    """Run `dvc repro` on `targets` in `workspace`, or `kgvqa run` if `options` is set.

    Raises:
        InputError: If a stage fails. The message starts with `label`.
    """
    if options:
        exit_code = _run_scheduler(workspace, [options.to_json(), *targets])
    else:
        search_path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
        command = [sys.executable, "-m", "dvc", "repro", *targets]
        remove_corrupt_rwlock(workspace)
        exit_code = subprocess.call(
            command, cwd=workspace, env=os.environ | {"PATH": search_path}, close_fds=False
        )
    if exit_code:
        raise InputError(f"{label} failed; see the output above. Completed variants and stages are kept.")


def _run_scheduler(workspace: Path, arguments: list[str]) -> int:
    """Return the scheduler's exit code. After a termination signal, exit once it has stopped its jobs."""
    # A session of its own keeps it from receiving one Ctrl-C twice, which would kill the jobs.
    process = subprocess.Popen(
        [sys.executable, "-m", SCHEDULER_MODULE, *arguments],
        cwd=workspace,
        close_fds=False,
        start_new_session=True,
    )
    with record_signals(process.send_signal) as signal_numbers:
        exit_code = process.wait()
    if signal_numbers:
        raise SystemExit(128 + signal_numbers[0])
    return exit_code


def resolve_external_paths(settings: Any, project_directory: Path) -> Any:
    """Return `settings` with each `../` path made absolute, as the workspace has another parent directory."""
    if isinstance(settings, Mapping):
        return {key: resolve_external_paths(value, project_directory) for key, value in settings.items()}
    is_external_path = isinstance(settings, str) and settings.startswith("../")
    return os.path.normpath(project_directory / settings) if is_external_path else settings
