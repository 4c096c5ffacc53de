"""The steps of `dvc repro` before and after a stage's command, through DVC's Python objects."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dvc.exceptions import DvcException
from dvc.repo import Repo, lock_repo
from dvc.repo.reproduce import collect_stages, get_active_graph, plan_repro
from dvc.stage.cache import RunCacheNotFoundError

from pipeline.errors import InputError
from pipeline.json_io import read_json
from pipeline.paths import ARTIFACTS, DVC_FILE, LOG_DIRECTORY, PARAMS_FILE
from pipeline.project.prepare import remove_corrupt_rwlock
from pipeline.project.settings import read_params

from .tasks import Resources, Task

type DvcStage = Any


@contextmanager
def convert_dvc_errors() -> Iterator[None]:
    """Raise InputError in place of DVC's exceptions."""
    try:
        yield
    except DvcException as error:
        raise InputError(f"{error}: {error.__cause__}" if error.__cause__ else str(error)) from error


@contextmanager
def open_repository() -> Iterator[Repo]:
    """Open the DVC repository in the working directory, without locking it."""
    read_params(PARAMS_FILE)
    logging.getLogger("dvc").setLevel(logging.WARNING)
    logging.getLogger("dvc.output").setLevel(logging.ERROR)  # it warns about each empty placeholder
    with convert_dvc_errors(), Repo() as repository:
        yield repository


@contextmanager
def lock_repository(repository: Repo) -> Iterator[None]:
    remove_corrupt_rwlock(Path(repository.root_dir))
    with lock_repo(repository), repository.scm_context(quiet=True):
        yield


def collect_upstream_stages(repository: Repo, targets: Sequence[str]) -> dict[DvcStage, set[DvcStage]]:
    """Return the direct dependencies of each stage that `dvc repro TARGETS` visits, in its order."""
    graph = get_active_graph(repository.index.graph)
    stages = plan_repro(graph, collect_stages(repository, targets or [str(DVC_FILE)]))
    return {stage: set(graph.successors(stage)) for stage in stages}


def _get_record_file(stage: DvcStage) -> Path | None:
    """Return the record that `check` writes for `stage`, which is its first dependency."""
    path = Path(stage.deps[0].def_path) if stage.deps else None
    return path if path and ARTIFACTS.checks in path.parents and path != ARTIFACTS.run_list else None


def create_task(stage: DvcStage) -> Task:
    """Return the task of `stage`, whose record must be current. A skipped stage is light."""
    value = stage.meta.get("resources", "light") if isinstance(stage.meta, dict) else "light"
    if value not in list(Resources):
        raise InputError(
            f"{DVC_FILE}: {stage.addressing}: meta.resources: got {value!r}. Choose {', '.join(Resources)}."
        )
    record_file = _get_record_file(stage)
    is_skipped = record_file and record_file.is_file() and read_json(record_file)["settings"] is None
    project_directory = Path(stage.repo.root_dir)
    return Task(
        name=stage.addressing,
        command=" && ".join(stage.cmd if isinstance(stage.cmd, list) else stage.cmd.splitlines()),
        project_directory=project_directory,
        working_directory=Path(stage.wdir),
        log_file=project_directory / LOG_DIRECTORY / f"{stage.addressing.replace('/', '-')}.log",
        resources=Resources.LIGHT if is_skipped else Resources(value),
    )


def restore_stage(stage: DvcStage) -> bool:
    """Check out the outputs of a changed stage from the run cache, or return False if it has none.

    Call this once for each stage. It updates the dependencies' hashes, after which DVC would take the outputs
    in dvc.lock for current.
    """
    try:
        stage.repo.stage_cache.restore(stage)
    except RunCacheNotFoundError:
        stage.save_deps()
        return False
    return True


def commit_stage(stage: DvcStage) -> None:
    """Hash the dependencies and outputs, and add the outputs to DVC's cache and run cache."""
    stage.save(run_cache=all(out.use_cache or out.is_metric or out.is_plot for out in stage.outs))
    stage.commit()


def write_lock_entries(stages: Sequence[DvcStage]) -> None:
    """Update dvc.lock once for all of `stages`. DVC's YAML round trip takes longer than a light stage."""
    for path in dict.fromkeys(stage.path for stage in stages):
        file_stages = [stage for stage in stages if stage.path == path]
        file_stages[0].dvcfile.dump_stages(file_stages, update_pipeline=False)
