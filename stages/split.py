"""Split one dataset's questions into training, validation and test rows."""

import polars as pl

from pipeline.data.splits.config import SplitConfig, list_split_files
from pipeline.data.splits.folds import partition_by_fold
from pipeline.data.splits.split import split_questions
from pipeline.errors import InputError
from pipeline.json_io import write_json
from pipeline.paths import ARTIFACTS, PARAMS_FILE

from .orchestration.runner.stage import Stage, print_statistics
from .shared.images import read_image_index


def run_stage(stage: Stage, name: str) -> None:
    config = stage.read_source(SplitConfig, list_split_files)
    rows = pl.read_parquet(ARTIFACTS.get_question_rows(name))
    try:
        result = split_questions(config, rows, read_image_index("questions", name))
    except InputError as error:
        raise InputError(f"{PARAMS_FILE}: datasets.{name}: {error}") from error

    result.rows.write_parquet(ARTIFACTS.get_split_rows(name))
    result.skipped.write_ndjson(skipped_file := ARTIFACTS.get_skipped_rows(name))
    write_json(ARTIFACTS.get_split_info(name), {"trained_on": config.trained_on})
    skipped = {"skipped": f"{result.skipped.height} (listed in {skipped_file})"}
    for fold, fold_rows in partition_by_fold(result.rows).items():
        counts = {split: (fold_rows["part"] == split).sum() for split in ("train", "validation", "test")}
        print_statistics(({} if fold is None else {"fold": fold}) | counts | skipped)
