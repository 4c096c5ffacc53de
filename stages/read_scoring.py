"""Read one dataset's `breakdown` columns, `synonyms` and `verdicts`. No model depends on them."""

from pipeline.evaluation.config import ScoringSource, list_scoring_files
from pipeline.evaluation.scoring_inputs import read_scoring_inputs
from pipeline.json_io import write_json
from pipeline.paths import ARTIFACTS

from .orchestration.runner.stage import Stage


def run_stage(stage: Stage, name: str) -> None:
    source = stage.read_source(ScoringSource, list_scoring_files)
    write_json(ARTIFACTS.get_scoring_inputs(name), read_scoring_inputs(source))
