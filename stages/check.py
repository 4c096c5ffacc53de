"""Validate every setting and path, and write each stage's record.

A record holds the stage's settings and the fingerprints of its code, raw data and checkpoints. The stage
depends on these inputs only through the record, which changes only if they change. `check` runs at every
`dvc repro`, so it imports torch only for a new checkpoint or an explicit CUDA device.
"""

import shutil
from collections.abc import Collection
from pathlib import Path

from pipeline.json_io import read_json, write_json
from pipeline.paths import ARTIFACTS, NOTE_FILE, PARAMS_FILE
from pipeline.privacy import exclude_from_git

from .orchestration.records.builder import RecordBuilder
from .orchestration.records.checkpoints import pin_checkpoints, write_pins
from .orchestration.records.plan import read_plan
from .orchestration.records.privacy import exclude_private_data
from .orchestration.records.schema import Params
from .orchestration.records.sources import fingerprint_sources
from .orchestration.records.validation import read_validated_yaml


def run_stage() -> None:
    params = read_validated_yaml(Params, PARAMS_FILE)
    exclude_private_data(params)
    plan = read_plan(params)
    sources, pins = fingerprint_sources(plan, exclude_from_git), pin_checkpoints(plan)
    write_pins(pins)
    records = {
        ARTIFACTS.get_stage_record(stage_id): record
        for stage_id, record in RecordBuilder(plan, sources, pins).build_records().items()
    }
    update_caption_directories(params.captions)
    for path in filter(is_stage_record, set(ARTIFACTS.checks.glob("*/*.json")) - records.keys()):
        path.unlink()
    for path, record in records.items():
        record.write(path)
    write_json(ARTIFACTS.run_list, plan.list_runs())


def is_stage_record(path: Path) -> bool:
    try:
        content = read_json(path)
    except ValueError:
        return False
    return isinstance(content, dict) and "settings" in content and bool({"code", "note"} & content.keys())


def update_caption_directories(names: Collection[str]) -> None:
    """Delete the outputs of each previously recorded caption source that is not in `names`.

    `link` and `pretrain` depend on whole directories, so stale files would cause misses in DVC's run cache.
    The deleted outputs remain in DVC's cache. Without `names`, each directory holds a note, since DVC
    requires a dependency to exist and have content.
    """
    removed_names = {path.stem for path in ARTIFACTS.checks.glob("read_captions/*.json")}.difference(names)
    for directory in ARTIFACTS.caption_directories:
        for name in removed_names:
            shutil.rmtree(directory / name, ignore_errors=True)
        directory.mkdir(parents=True, exist_ok=True)
        if names:
            (directory / NOTE_FILE).unlink(missing_ok=True)
        else:
            (directory / NOTE_FILE).write_text(f"{PARAMS_FILE} has no caption source.\n")
