"""`python -m stages NAME [ARGUMENT…]` runs one stage of dvc.yaml."""

import logging
import os
import re
import sys
import time
from importlib import import_module
from types import ModuleType

from pipeline.errors import InputError
from pipeline.escaping import escape_control_characters
from pipeline.startup import configure_process, pause_garbage_collection

from .durations import write_duration
from .processes import (
    disable_malloc_trimming,
    is_worker,
    launch_workers,
    needs_launcher,
    terminate_with_parent,
)

# ENOSPC, EDQUOT and EFBIG, and the equivalent error messages of SQLite and `tempfile`.
DISK_FULL_PATTERN = re.compile(
    r"no space left|quota exceeded|file too large|os error (27|28|122)\b"
    r"|disk is full|disk I/O error|no usable temporary directory",
    re.IGNORECASE,
)
RECORDING_STAGES = ("fingerprint_demo", "check")  # they write the other stages' records
# These fetch the extraction model, at a fixed revision, and only for sentences.
ONLINE_STAGES = ("evaluate", "evaluate_transfer", "evaluate_external")
TRAINING_STAGES = ("pretrain", "finetune")
TENSOR_STAGES = (
    *TRAINING_STAGES,
    "encode_images",
    "encode_caption_images",
    "encode_model_images",
    "retrieve_facts",
    "fit_graph_answers",
    "postprocess",
    "predict",
)


def _import_stage_module(name: str) -> ModuleType:
    with pause_garbage_collection():
        return import_module(f"stages.{name}")


def execute_stage(name: str, *arguments: str) -> None:
    if name in RECORDING_STAGES:
        _import_stage_module(name).run_stage()
        return
    from .stage import Stage  # imports pydantic, which `fingerprint_demo` does not need

    # `check` has fetched every checkpoint and recorded its revision, so no stage may fetch a newer one.
    if name not in ONLINE_STAGES:
        os.environ["HF_HUB_OFFLINE"] = "1"
    started_at, stage = time.monotonic(), Stage(name, arguments)
    is_resumed = stage.checkpoint_directory.exists()
    if stage.is_skipped:
        stage.write_skip_note()
    elif name in TRAINING_STAGES and needs_launcher(stage.runtime):
        launch_workers(stage.runtime, [name, *arguments])
    else:
        if name in TENSOR_STAGES:
            disable_malloc_trimming()
        _import_stage_module(name).run_stage(stage, *arguments)
    if not is_worker():
        stage.finish()
        if not (stage.is_skipped or is_resumed):
            write_duration(name, arguments, stage.record, time.monotonic() - started_at)


def main() -> None:
    configure_process()
    handler = logging.StreamHandler(sys.stdout)
    for package in ("kg", "pipeline", "stages"):
        logging.getLogger(package).addHandler(handler)
        logging.getLogger(package).setLevel(logging.INFO)
    if "DVC_ROOT" in os.environ:
        terminate_with_parent()
    try:
        execute_stage(*sys.argv[1:])
    except InputError as error:
        sys.exit(escape_control_characters(str(error)))
    except KeyboardInterrupt:
        sys.exit("Interrupted. `dvc repro` continues from here.")
    except Exception as error:  # each library that writes files raises its own type
        if not DISK_FULL_PATTERN.search(str(error)):
            raise
        sys.exit(
            f"Could not write a file ({error}). If the disk is full, free some space, then run `dvc repro` "
            "again."
        )
