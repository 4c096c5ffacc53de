"""Simulate `dvc repro`: decide for each stage whether it would run."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from os.path import relpath
from pathlib import Path
from typing import Any

from dvc.repo import Repo

from pipeline.paths import DEMO_DIRECTORY

from ..runner.durations import Duration, find_duration
from ..runner.main import RECORDING_STAGES
from ..runner.record import StageRecord
from ..scheduling.dvc_pipeline import DvcStage, collect_upstream_stages, open_repository
from .records import build_current_records, describe_record_change

COMMAND_PREFIX = "python -m stages "


class Action(Enum):
    RUN = auto()
    MAY_RUN = auto()  # only if an earlier stage's outputs turn out to differ


@dataclass(frozen=True)
class Forecast:
    """What would happen to a stage.

    Attributes:
        upstream_names: The stages that it depends on directly.
        duration: The recorded duration of this stage, or of another instance with the same settings.
    """

    name: str
    action: Action
    reason: str
    upstream_names: list[str] = field(default_factory=list)
    arguments: list[str] = field(default_factory=list)
    duration: Duration | None = None


def forecast_pipeline(targets: Sequence[str]) -> list[Forecast]:
    """Return the forecast of each stage that is not up to date, in the order of `dvc repro TARGETS`."""
    with open_repository() as repository:
        forecaster = Forecaster(repository, build_current_records())
        forecasts = (
            forecaster.forecast_stage(stage, upstream_stages)
            for stage, upstream_stages in collect_upstream_stages(repository, targets).items()
            if stage.cmd and not stage.frozen and stage.addressing not in RECORDING_STAGES
        )
        return list(filter(None, forecasts))


def _get_path(entry: Any) -> Path:
    return Path(relpath(entry.fs_path))


def _paths_overlap(first: Path, second: Path) -> bool:
    return first.is_relative_to(second) or second.is_relative_to(first)


class Forecaster:
    """Forecast stages in topological order, from dvc.lock and the `records` that `check` would write."""

    def __init__(self, repository: Repo, records: dict[Path, StageRecord]) -> None:
        self.repository, self.records = repository, records
        self.unknown_outputs: dict[Path, str] = {}  # the stage that would rewrite each

    def forecast_stage(self, stage: DvcStage, upstream_stages: set[DvcStage]) -> Forecast | None:
        """Return None for a stage that is up to date, or that is skipped."""
        record = self.records.get(_get_path(stage.deps[0])) if stage.deps else None
        is_skipped = record is not None and record.settings is None
        pending_names, change = self._list_pending_producers(stage, record), self._find_change(stage)
        if not change and (is_skipped or not pending_names):  # a skip note depends only on the record
            return None
        self.unknown_outputs |= dict.fromkeys(map(_get_path, stage.outs), stage.addressing)
        if is_skipped:
            return None
        upstream_names = [upstream_stage.addressing for upstream_stage in upstream_stages]
        if change:
            action, reason = Action.RUN, change
        else:
            other_count = len(pending_names) - 1
            action = Action.MAY_RUN
            reason = f"after {pending_names[0]}" + f" and {other_count} more" * bool(other_count)
        if not record:
            return Forecast(stage.addressing, action, reason, upstream_names)
        name, *arguments = stage.cmd.removeprefix(COMMAND_PREFIX).split()
        duration = find_duration(name, arguments, record)
        return Forecast(stage.addressing, action, reason, upstream_names, arguments, duration)

    def _find_producers(self, path: Path) -> list[str]:
        return [name for output, name in self.unknown_outputs.items() if _paths_overlap(output, path)]

    def _list_pending_producers(self, stage: DvcStage, record: StageRecord | None) -> list[str]:
        """Return the stages that must run before the inputs of `stage` are known."""
        paths = list(map(_get_path, stage.deps))
        source = record and record.source_settings
        if source and Path(source["source"].get("path") or "").is_relative_to(DEMO_DIRECTORY):
            paths.append(DEMO_DIRECTORY)
        return list(dict.fromkeys(name for path in paths for name in self._find_producers(path)))

    def _find_change(self, stage: DvcStage) -> str | None:
        """Describe the first known change since dvc.lock."""
        if not all(output.hash_info for output in stage.outs):
            return "not in dvc.lock"
        if stage.changed_stage():
            return "its command changed"
        if stage.always_changed or stage.is_callback:
            return "it always runs"
        for dependency in stage.deps:
            if (path := _get_path(dependency)) in self.records:
                if change := self._describe_record_change(self.records[path], dependency.hash_info.value):
                    return change
            elif not self._find_producers(path) and dependency.status():
                return f"{path} changed"
        statuses = (item for output in stage.outs for item in output.status().items())
        return next((f"{path} is {status}" for path, status in statuses), None)

    def _describe_record_change(self, record: StageRecord, locked_md5: str | None) -> str | None:
        if hashlib.md5(record.to_json().encode(), usedforsecurity=False).hexdigest() == locked_md5:
            return None
        cache = self.repository.cache.local
        if locked_md5 and cache.exists(locked_md5):
            return describe_record_change(StageRecord.read(Path(cache.oid_to_path(locked_md5))), record)
        return "its settings, code or raw data changed"
