"""Measure the overlap between one split's test rows and all training data."""

import polars as pl

from pipeline.data.splits.leakage import audit_split
from pipeline.json_io import write_json
from pipeline.paths import ARTIFACTS

from .orchestration.records.settings import AuditSettings
from .orchestration.runner.stage import Stage, print_statistics
from .shared.images import read_image_identities, read_image_index


def run_stage(stage: Stage, name: str) -> None:
    settings = stage.read_settings(AuditSettings)
    trained_on, caption_images = settings.trained_on, read_image_identities("captions", settings.captions)
    audit = audit_split(*read_split(name), caption_images, read_split(trained_on) if trained_on else None)
    if settings.imports_weights:
        for summary in (audit.summary, *audit.summary.get("folds", ())):
            summary["test_images_in_pretraining_sources"] = None
    write_json(ARTIFACTS.get_audit_summary(name), audit.summary)
    audit.rows.write_parquet(ARTIFACTS.get_audit_rows(name))
    print_statistics({key: count for key, count in audit.summary.items() if key != "folds"})


def read_split(name: str) -> tuple[pl.DataFrame, pl.DataFrame]:
    return pl.read_parquet(ARTIFACTS.get_split_rows(name)), read_image_index("questions", name)
