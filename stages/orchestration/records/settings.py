"""The settings of each stage. `check` writes them to the stage's record, and the stage reads them back."""

from typing import Literal

from pydantic import BaseModel

from kg.concept_embeddings.config import ConceptEmbeddingConfig
from kg.linking.config import LinkConfig
from kg.selection.config import SelectionConfig
from kg.transe.config import TransEConfig
from pipeline.graph_answers.config import GraphAnswerSettings
from pipeline.models.concept_alignment.config import AlignmentConfig
from pipeline.models.config import VQAConfig
from pipeline.modules.backbone_config import VisionConfig
from pipeline.postprocessing.config import RerankerSettings
from pipeline.provenance import Provenance, ScheduledRun
from pipeline.training.config import FinetuningConfig, PretrainingConfig

from ...shared.knowledge import KnowledgeConfig


class StageSettings(BaseModel, extra="forbid", frozen=True):
    pass


class SourceSettings[Config: BaseModel](StageSettings, frozen=True):
    """The settings of a stage that reads raw data."""

    source: Config
    digest: str | None  # of the source's files; None if they are demo data that is not generated yet


class TriplesSettings(StageSettings, frozen=True):
    """Either the files of triples, or the settings of the caption graph whose facts are used."""

    files: SourceSettings[KnowledgeConfig] | None = None
    kg: SelectionConfig | None = None


class LinkSettings(StageSettings, frozen=True):
    link: LinkConfig
    captions: list[str]


class GraphSettings(StageSettings, frozen=True):
    kg: SelectionConfig


class GraphEmbeddingSettings(StageSettings, frozen=True):
    embed_graph: TransEConfig


class ConceptEmbeddingSettings(StageSettings, frozen=True):
    embed_concepts: ConceptEmbeddingConfig


class AuditSettings(StageSettings, frozen=True):
    trained_on: str | None
    captions: list[str]
    imports_weights: bool  # whether a model starts from weights whose training images are unknown


class EncodingSettings(StageSettings, frozen=True):
    vision: VisionConfig
    views: int


class OverlapSettings(StageSettings, frozen=True):
    captions: list[str]
    datasets: list[str]


class PretrainingJobSettings(StageSettings, frozen=True):
    model: AlignmentConfig
    vision: VisionConfig
    training: PretrainingConfig
    captions: list[str]


class PretrainingSettings(StageSettings, frozen=True):
    """Either a `job`, or the stage-one directory to copy."""

    private: bool
    job: PretrainingJobSettings | None = None
    start_from: str | None = None


class InputSettings(StageSettings, frozen=True):
    uses_stage_one: bool
    uses_organ_graph: bool
    uses_shared_vision: bool
    uses_facts: bool


class RetrievalSettings(StageSettings, frozen=True):
    retrieve_facts: GraphAnswerSettings
    vision: VisionConfig


class ModelSourceSettings[Config: VQAConfig](StageSettings, frozen=True):
    """Either a new `model`, or the directory of the model to continue."""

    model: Config | None = None
    start_from: str | None = None


class FinetuningSettings[Config: VQAConfig](ModelSourceSettings[Config], frozen=True):
    training: FinetuningConfig
    vision: VisionConfig
    uses_facts: bool


class GraphAnswerTrainingSettings(StageSettings, frozen=True):
    graph_answers: GraphAnswerSettings


class PostprocessingSettings(StageSettings, frozen=True):
    opinions: RerankerSettings
    private: bool


class ScoringSettings(StageSettings, frozen=True):
    score_on: Literal["test", "validation"]


class CardSettings(StageSettings, frozen=True):
    sources: Provenance


class RunListSettings(StageSettings, frozen=True):
    runs: list[ScheduledRun]


class ReportSettings(RunListSettings, frozen=True):
    external: dict[str, str]  # each external system's dataset
    sources: Provenance
    displayed_settings: dict[str, object]  # params.yaml and the profile, which the page prints
