"""Write the record of `demo_data`, which must run before `check` can read the demo's files."""

from pipeline.paths import ARTIFACTS

from .orchestration.runner.code_fingerprint import CodeFingerprinter
from .orchestration.runner.record import StageRecord


def build_demo_record() -> StageRecord:
    return StageRecord(settings={}, code=CodeFingerprinter().compute_fingerprint("demo_data"))


def run_stage() -> None:
    build_demo_record().write(ARTIFACTS.get_stage_record("demo_data"))
