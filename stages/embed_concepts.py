"""Embed each concept's description and semantic types."""

from kg.concept_embeddings.config import ConceptEmbeddingConfig
from kg.concept_embeddings.embed import embed_concepts
from pipeline.devices import select_device
from pipeline.paths import ARTIFACTS

from .orchestration.runner.stage import Stage


def run_stage(stage: Stage) -> None:
    config = ConceptEmbeddingConfig(**stage.settings["embed_concepts"])
    embed_concepts(config, ARTIFACTS.graph, ARTIFACTS.concepts, select_device(stage.runtime.device))
