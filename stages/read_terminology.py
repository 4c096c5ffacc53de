"""Read UMLS or the OBO ontologies into tables of concepts, names and facts."""

from kg.terminology.config import TerminologyConfig, list_terminology_files
from kg.terminology.reader import read_terminology
from pipeline.paths import ARTIFACTS

from .orchestration.runner.stage import Stage, print_statistics


def run_stage(stage: Stage) -> None:
    config = stage.read_source(TerminologyConfig, list_terminology_files)
    print_statistics(read_terminology(config, ARTIFACTS.terminology))
