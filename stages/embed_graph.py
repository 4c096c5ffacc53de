"""Train TransE on the knowledge graph."""

from kg.transe.train import embed_graph
from pipeline.devices import select_device
from pipeline.paths import ARTIFACTS

from .orchestration.records.settings import GraphEmbeddingSettings
from .orchestration.runner.stage import Stage, print_statistics


def run_stage(stage: Stage) -> None:
    config, device = (
        stage.read_settings(GraphEmbeddingSettings).embed_graph,
        select_device(stage.runtime.device),
    )
    print_statistics(
        embed_graph(config, ARTIFACTS.graph, ARTIFACTS.transe, device if device.type == "cuda" else "cpu")
    )
