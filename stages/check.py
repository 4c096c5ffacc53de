"""Validate every setting and path, and write each stage's record.

A record holds the stage's settings and the fingerprints of its code, raw data and checkpoints. The stage
depends on these inputs only through the record, which changes only if they change. `check` runs at every
`dvc repro`, so it imports torch only for a new checkpoint or an explicit CUDA device.
"""

import shutil
from collections.abc import Collection
from pathlib import Path

from pipeline.json_io import read_json, write_json
from pipeline.paths import ARTIFACTS, PARAMS_FILE
from pipeline.privacy import exclude_from_git

from .orchestration.records.builder import RecordBuilder
from .orchestration.records.checkpoints import fingerprint_checkpoints
from .orchestration.records.plan import read_plan
from .orchestration.records.privacy import exclude_private_data
from .orchestration.records.schema import Params
from .orchestration.records.sources import fingerprint_sources
from .orchestration.records.validation import read_validated_yaml


def run_stage() -> None:
    params = read_validated_yaml(Params, PARAMS_FILE)
    exclude_private_data(params)
    plan = read_plan(params)
    builder = RecordBuilder(plan, fingerprint_sources(plan, exclude_from_git), fingerprint_checkpoints(plan))
    records = {
        ARTIFACTS.get_stage_record(stage_id): record for stage_id, record in builder.build_records().items()
    }
    delete_removed_caption_outputs(params.captions)
    for path in filter(is_stage_record, set(ARTIFACTS.checks.glob("*/*.json")) - records.keys()):
        path.unlink()
    for path, record in records.items():
        write_json(path, record)
    write_json(ARTIFACTS.run_list, plan.list_runs())
    # DVC requires these dependencies to exist even without a caption source.
    for directory in ARTIFACTS.caption_directories:
        directory.mkdir(parents=True, exist_ok=True)


def is_stage_record(path: Path) -> bool:
    try:
        content = read_json(path)
    except ValueError:
        return False
    return isinstance(content, dict) and "settings" in content and bool({"code", "note"} & content.keys())


def delete_removed_caption_outputs(names: Collection[str]) -> None:
    """Delete the outputs of each previously recorded caption source that is not in `names`.

    `link` and `pretrain` depend on whole directories, so stale files would cause misses in DVC's run cache.
    The deleted outputs remain in DVC's cache.
    """
    for name in {path.stem for path in ARTIFACTS.checks.glob("read_captions/*.json")}.difference(names):
        ARTIFACTS.get_caption_text(name).unlink(missing_ok=True)
        ARTIFACTS.get_caption_pairs(name).unlink(missing_ok=True)
        ARTIFACTS.get_image_index("captions", name).unlink(missing_ok=True)
        ARTIFACTS.get_image_locations("captions", name).unlink(missing_ok=True)
        shutil.rmtree(ARTIFACTS.get_image_cache("captions", name), ignore_errors=True)
