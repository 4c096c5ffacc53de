"""Select the concepts and relations of the knowledge graph."""

from kg.selection.build import build_graph
from kg.selection.config import SelectionConfig
from pipeline.paths import ARTIFACTS

from .orchestration.runner.stage import Stage, print_statistics


def run_stage(stage: Stage) -> None:
    config = SelectionConfig(**stage.settings["kg"])
    print_statistics(build_graph(config, ARTIFACTS.terminology, ARTIFACTS.links, ARTIFACTS.graph))
