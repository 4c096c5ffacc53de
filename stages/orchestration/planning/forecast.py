"""Simulate `dvc repro`: decide for each stage whether it would run, be restored, or be left as it is."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import partial
from os.path import relpath
from pathlib import Path
from typing import Any

from dvc.repo import Repo
from dvc.stage.serialize import to_single_stage_lockfile
from dvc_data.hashfile.hash_info import HashInfo
from dvc_data.hashfile.meta import Meta

from pipeline.json_io import format_json, read_json
from pipeline.paths import DEMO_DIRECTORY

from ..runner.durations import Duration, find_duration
from ..runner.main import RECORDING_STAGES
from ..scheduling.dvc_pipeline import DvcStage, collect_upstream_stages, open_repository
from .overlay import HASH_NAME, HashOverlay, paths_overlap
from .records import Record, build_current_records, describe_record_change

COMMAND_PREFIX = "python -m stages "


class Action(Enum):
    RUN = auto()
    MAY_RUN = auto()  # only if an earlier stage's outputs turn out to differ
    RESTORE = auto()
    WRITE_PLACEHOLDERS = auto()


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


class Forecaster:
    """Forecast stages in topological order. DVC's stage objects are changed in memory and never saved."""

    def __init__(self, repository: Repo, records: dict[Path, Record]) -> None:
        self.repository, self.overlay = repository, HashOverlay(repository)
        self.records: dict[Path, Record] = {}
        self.unknown_outputs: dict[Path, str] = {}  # the stage that would rewrite each
        for path, record in records.items():
            content = format_json(record).encode()
            self.records[path] = json.loads(content)
            digest = hashlib.new(HASH_NAME, content, usedforsecurity=False).hexdigest()
            self.overlay.add_output(path, HashInfo(HASH_NAME, digest))

    def forecast_stage(self, stage: DvcStage, upstream_stages: set[DvcStage]) -> Forecast | None:
        record = self.records.get(_get_path(stage.deps[0])) if stage.deps else None
        is_skipped = record is not None and record["settings"] is None
        pending_names = self._list_pending_producers(stage, record)
        input_changes = self._list_input_changes(stage)
        changes = input_changes or self._list_output_changes(stage)
        if not changes and (is_skipped or not pending_names):  # placeholders depend only on the record
            return None
        if not pending_names and self._restore_outputs(stage, has_new_inputs=bool(input_changes)):
            return Forecast(stage.addressing, Action.RESTORE, changes[0])

        self.unknown_outputs |= dict.fromkeys(map(_get_path, stage.outs), stage.addressing)
        upstream_names = [upstream_stage.addressing for upstream_stage in upstream_stages]
        if is_skipped:
            return Forecast(stage.addressing, Action.WRITE_PLACEHOLDERS, changes[0], upstream_names)
        if changes:
            action, reason = Action.RUN, changes[0]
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
        return [name for output, name in self.unknown_outputs.items() if paths_overlap(output, path)]

    def _list_pending_producers(self, stage: DvcStage, record: Record | None) -> list[str]:
        """Return the stages that must run before the inputs of `stage` are known."""
        paths = list(map(_get_path, stage.deps))
        source = ((record or {}).get("settings") or {}).get("source") or {}
        if Path(source.get("path") or "").is_relative_to(DEMO_DIRECTORY):
            paths.append(DEMO_DIRECTORY)
        return list(dict.fromkeys(name for path in paths for name in self._find_producers(path)))

    def _list_input_changes(self, stage: DvcStage) -> list[str]:
        """Describe the known changes since dvc.lock, and give each known dependency its future hash."""
        changes = []
        if not all(output.hash_info for output in stage.outs):
            changes.append("not in dvc.lock")
        elif stage.changed_stage():
            changes.append("its command changed")
        elif stage.always_changed or stage.is_callback:
            changes.append("it always runs")
        for dependency in stage.deps:
            if self._find_producers(path := _get_path(dependency)):
                continue
            if hash_info := self.overlay.compute_hash(path):
                if hash_info != dependency.hash_info:
                    changes.append(self._describe_change(path, dependency.hash_info))
                dependency.hash_info, dependency.meta = hash_info, Meta()  # `meta` repeats the old hash
                dependency.get_hash = partial(getattr, dependency, "hash_info")  # the file may not exist yet
            elif dependency.status():
                changes.append(f"{path} changed")
                if dependency.exists:
                    dependency.save()
        return changes

    def _describe_change(self, path: Path, old_hash: HashInfo) -> str:
        if path in self.records and old_hash and self.repository.cache.local.exists(old_hash.value):
            old_record = read_json(Path(self.repository.cache.local.oid_to_path(old_hash.value)))
            return describe_record_change(old_record, self.records[path])
        return "its settings, code or raw data changed" if path in self.records else f"{path} changed"

    def _list_output_changes(self, stage: DvcStage) -> list[str]:
        return [f"{path} is {status}" for output in stage.outs for path, status in output.status().items()]

    def _restore_outputs(self, stage: DvcStage, has_new_inputs: bool) -> bool:
        """Add the outputs of `stage` to the overlay, and return True, if DVC would find them in its cache."""
        is_cacheable = stage.deps and not stage.always_changed and not any(out.persist for out in stage.outs)
        if not is_cacheable or not all("get_hash" in vars(dep) or dep.exists for dep in stage.deps):
            return False
        run_cache = self.repository.stage_cache
        if not (entry := run_cache._load(stage) if has_new_inputs else to_single_stage_lockfile(stage)):
            return False
        cached_stage = run_cache._create_stage(entry, wdir=stage.wdir)
        if not cached_stage.outs_cached():
            return False
        for output in cached_stage.outs:
            self.overlay.add_output(_get_path(output), output.hash_info)
        return True
