"""Build one dataset's organ graph, if one of its models uses it."""

from kg.organ_graph import OrganGraphConfig, build_organ_graph
from kg.triples.readers import list_triple_files, read_triples
from pipeline.paths import ARTIFACTS

from .orchestration.runner.stage import Stage, print_statistics


def run_stage(stage: Stage, dataset: str) -> None:
    config = stage.read_source(
        OrganGraphConfig, lambda config: list_triple_files(config.path) if config.path else []
    )
    triples = read_triples(config.path) if config.path else None
    print_statistics(
        build_organ_graph(config, triples, ARTIFACTS.graph, ARTIFACTS.get_organ_graph(dataset).parent)
    )
