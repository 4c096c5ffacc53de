"""Select the concepts and relations of the knowledge graph."""

from kg.selection.build import build_graph
from pipeline.paths import ARTIFACTS

from .orchestration.records.settings import GraphSettings
from .orchestration.runner.stage import Stage, print_statistics


def run_stage(stage: Stage) -> None:
    config = stage.read_settings(GraphSettings).kg
    print_statistics(build_graph(config, ARTIFACTS.terminology, ARTIFACTS.links, ARTIFACTS.graph))
