"""Build in memory the records that `check` would write, and describe how one differs from another."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pipeline.paths import ARTIFACTS, PARAMS_FILE

from ...fingerprint_demo import build_demo_record
from ..records.builder import RecordBuilder
from ..records.checkpoints import pin_checkpoints
from ..records.plan import read_plan
from ..records.schema import Params
from ..records.sources import fingerprint_sources
from ..records.validation import read_validated_yaml
from ..runner.record import StageRecord

MAX_LISTED_KEYS = 3


def build_current_records() -> dict[Path, StageRecord]:
    """Return every record by its path. No checkpoint is downloaded, and the demo data need not exist."""
    plan = read_plan(read_validated_yaml(Params, PARAMS_FILE))
    sources = fingerprint_sources(plan, allow_missing_demo=True)
    builder = RecordBuilder(plan, sources, pin_checkpoints(plan, is_dry_run=True))
    records = builder.build_records() | {"demo_data": build_demo_record()}
    return {ARTIFACTS.get_stage_record(stage_id): record for stage_id, record in records.items()}


def describe_record_change(old: StageRecord, new: StageRecord) -> str:
    if old.settings is None or new.settings is None:
        return "no longer skipped" if new.settings is not None else "skipped"
    key_paths = list(_iter_changed_keys(old.settings, new.settings, ()))
    keys = [".".join(path) for path in key_paths if path[-1] != "digest"]
    changes = {
        "code": old.code != new.code,
        "raw data": len(keys) < len(key_paths),
        "a checkpoint": old.checkpoints != new.checkpoints,
    }
    labels = [label for label, has_changed in changes.items() if has_changed]
    labels += keys[:MAX_LISTED_KEYS]
    if len(keys) > MAX_LISTED_KEYS:
        labels.append(f"{len(keys) - MAX_LISTED_KEYS} more settings")
    return f"{', '.join(labels) or 'settings'} changed"


def _iter_changed_keys(old: Any, new: Any, key_path: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in new | old:
            yield from _iter_changed_keys(old.get(key), new.get(key), (*key_path, key))
    elif old != new:
        yield key_path
