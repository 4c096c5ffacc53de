"""Embed each concept's description and semantic types."""

from kg.concept_embeddings.embed import embed_concepts
from pipeline.devices import select_device
from pipeline.modules.backbone_config import get_checkpoint_location
from pipeline.paths import ARTIFACTS

from .orchestration.records.settings import ConceptEmbeddingSettings
from .orchestration.runner.stage import Stage


def run_stage(stage: Stage) -> None:
    config = stage.read_settings(ConceptEmbeddingSettings).embed_concepts
    config = config.model_copy(update={"checkpoint": get_checkpoint_location(config.checkpoint)})
    embed_concepts(config, ARTIFACTS.graph, ARTIFACTS.concepts, select_device(stage.runtime.device))
