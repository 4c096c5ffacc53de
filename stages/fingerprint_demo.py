"""Write the record of `demo_data`, which must run before `check` can read the demo's files."""

from typing import Any

from pipeline.json_io import write_json
from pipeline.paths import ARTIFACTS

from .orchestration.runner.code_fingerprint import CodeFingerprinter


def build_demo_record() -> dict[str, Any]:
    return {"settings": {}, "models": [], "code": CodeFingerprinter().compute_fingerprint("demo_data")}


def run_stage() -> None:
    write_json(ARTIFACTS.get_stage_record("demo_data"), build_demo_record())
