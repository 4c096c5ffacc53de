"""The schemas of params.yaml and of a profile. Each config class is defined in the package that uses it."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    NonNegativeInt,
    create_model,
    field_validator,
    model_validator,
)

from kg.concept_embeddings.config import ConceptEmbeddingConfig
from kg.linking.config import LinkConfig
from kg.organ_graph import OrganGraphConfig
from kg.selection.config import SelectionConfig
from kg.terminology.config import TerminologyConfig
from kg.transe.config import TransEConfig
from pipeline.data.datasets.captions import CaptionSource
from pipeline.data.datasets.questions import QUESTION_FORMATS, QuestionSource
from pipeline.data.splits.config import SplitConfig
from pipeline.evaluation.config import ExternalSource, ExternalSystem, ScoringConfig, ScoringSource
from pipeline.graph_answers.config import GraphAnswerSettings
from pipeline.models.concept_alignment.config import AlignmentConfig
from pipeline.modules.backbone_config import ImageCacheConfig, VisionConfig
from pipeline.postprocessing.config import RerankerSettings
from pipeline.registry import get_config_class, list_model_names
from pipeline.runtime import RuntimeConfig
from pipeline.training.config import FinetuningConfig, PretrainingConfig

from ...shared.knowledge import KnowledgeConfig

MODEL_NAMES = list_model_names()


class StrictModel(BaseModel, extra="forbid", frozen=True):
    pass


def validate_model_name(name: str) -> str:
    if name not in MODEL_NAMES:
        raise ValueError(f"unknown model {name!r}. Choose from {', '.join(MODEL_NAMES)}")
    return name


def validate_system_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]*", name):
        raise ValueError("a name may contain only letters, digits, _, . and -. Rename it")
    return name


# A name becomes part of commands, paths and DVC's stage names.
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*$")]
RemoteName = Annotated[str, Field(pattern=r"^[\w.-]+$"), AfterValidator(str.lower)]  # DVC ignores the case
SystemName = Annotated[str, AfterValidator(validate_system_name)]
ModelName = Annotated[str, AfterValidator(validate_model_name)]
START_FROM_FIELDS: dict[str, Any] = dict.fromkeys(["stage_one", *MODEL_NAMES], (Path | None, None))
StartFrom: Any = create_model("StartFrom", __base__=StrictModel, **START_FROM_FIELDS)


class DatasetEntry(QuestionSource, SplitConfig, ScoringConfig, frozen=True):
    models: list[ModelName] | None = Field(default=None, min_length=1)  # run only these models on this set

    def extract_config(self, config_class: type[BaseModel]) -> Any:
        """Return only the reader's or the split's settings, so that neither stage depends on the other's."""
        return config_class(**{name: getattr(self, name) for name in config_class.model_fields})

    @property
    def scoring_source(self) -> ScoringSource | None:
        """The input of `read_scoring`, or None if no scoring setting is set."""
        if (config := self.extract_config(ScoringConfig)) == ScoringConfig():
            return None
        return ScoringSource(
            **dict(config), questions=self.extract_config(QuestionSource), edition=self.edition
        )


class Params(StrictModel, frozen=True):
    profile: Name
    models: list[ModelName] = Field(min_length=1)
    seeds: list[Annotated[NonNegativeInt, Field(strict=True)]] = Field(min_length=1)
    terminology: TerminologyConfig | None = None
    captions: dict[Name, CaptionSource]
    datasets: dict[Name, DatasetEntry] = Field(min_length=1)
    kg: SelectionConfig = SelectionConfig()
    organ_graph: OrganGraphConfig = OrganGraphConfig()
    knowledge: KnowledgeConfig | None = None
    external: dict[SystemName, ExternalSystem] | None = None
    score_on: Literal["test", "validation"]
    start_from: StartFrom = StartFrom()
    export_facts: bool | None = None  # retrieve facts for `kgvqa export --facts`, even if no model uses them
    private_remote: RemoteName | None = None
    runtime: RuntimeConfig | None = None

    @field_validator("models", "seeds")
    @classmethod
    def validate_unique(cls, values: list[Any]) -> list[Any]:
        if len(set(values)) < len(values):
            raise ValueError("a value is listed twice. Remove one")
        return values

    @property
    def scheduled_models(self) -> list[str]:
        """The models that run on at least one dataset."""
        return [
            model for model in self.models if any(self.is_scheduled(model, name) for name in self.datasets)
        ]

    @property
    def new_models(self) -> list[str]:
        """The scheduled models that are built from the profile, rather than loaded from `start_from`."""
        return [model for model in self.scheduled_models if not getattr(self.start_from, model)]

    @property
    def external_source(self) -> ExternalSource | None:
        """The input of `evaluate_external`, or None if no entry of `external` covers the split `score_on`."""
        systems = {
            name: system
            for name, system in (self.external or {}).items()
            if system.part in (None, self.score_on) and self.is_scored(system.dataset)
        }
        return ExternalSource(systems=systems, score_on=self.score_on) if systems else None

    def is_scored(self, dataset_name: str) -> bool:
        """Return whether the dataset has the split `score_on`. A test-only one has no validation rows."""
        return self.score_on == "test" or not self.datasets[dataset_name].trained_on

    def is_scheduled(self, model: str, dataset_name: str) -> bool:
        """Return whether `model` runs on `dataset_name`, and on its `trained_on` if it is test-only."""
        dataset = self.datasets[dataset_name]
        sources = dataset, self.datasets.get(dataset.trained_on or dataset_name, dataset)
        return all(model in (source.models or self.models) for source in sources)


class TrainedSection(StrictModel, frozen=True):
    model: Any
    training: Any

    @model_validator(mode="after")
    def validate_part_names(self) -> Self:
        if unknown_parts := sorted(self.training.parts.keys() - set(self.model.PARTS)):
            raise ValueError(
                f"training.parts: unknown part {unknown_parts[0]}. Choose {', '.join(self.model.PARTS)}"
            )
        return self


class PretrainSection(TrainedSection, frozen=True):
    model: AlignmentConfig
    training: PretrainingConfig


class ModelSection(TrainedSection, frozen=True):
    training: FinetuningConfig

    @model_validator(mode="after")
    def validate_references(self) -> Self:
        if unknown_keys := sorted(self.training.by_format.keys() - QUESTION_FORMATS.keys()):
            raise ValueError(
                f"training.by_format: unknown format {unknown_keys[0]}. Choose {', '.join(QUESTION_FORMATS)}"
            )
        if self.training.is_skipped and not self.model.SUPPORTS_ZERO_SHOT:
            raise ValueError("training.epochs is 0, but this model cannot answer without training. Raise it")
        if self.training.rewordings and "text_encoder" not in self.model.PARTS:
            raise ValueError("training.rewordings tunes the text encoder, which is frozen here. Remove it")
        if self.model.opinions.recall and not self.model.has_text_encoder:
            raise ValueError("model.opinions.recall needs a text encoder. Set MMCAP's gate, or recall: 0")
        return self


def expand_boolean(value: Any) -> Any:
    """Convert `true` to a mapping that selects the defaults, and `false` to None."""
    if isinstance(value, bool):
        return {} if value else None
    if not isinstance(value, dict | None):
        raise ValueError(f"got {value!r}, expected true, false or `key: value` entries")
    return value


def create_section_class(model: str) -> type[ModelSection]:
    """Return the schema of a model's section. Its `model` also holds `opinions` and `graph_answers`."""
    config_class = create_model(
        "ModelSettings",
        __base__=get_config_class(model),
        opinions=(RerankerSettings, RerankerSettings()),
        graph_answers=(Annotated[GraphAnswerSettings | None, BeforeValidator(expand_boolean)], None),
    )
    return create_model(
        "Section", __base__=ModelSection, model=(config_class, Field({}, validate_default=True))
    )


class SharedSections(StrictModel, frozen=True):
    """The model-independent profile sections. An optional one is required if a scheduled stage reads it."""

    vision: VisionConfig
    encode_images: ImageCacheConfig = ImageCacheConfig()
    link: LinkConfig = LinkConfig()
    embed_graph: TransEConfig | None = None
    embed_concepts: ConceptEmbeddingConfig | None = None
    pretrain: PretrainSection | None = None
    retrieve_facts: GraphAnswerSettings = GraphAnswerSettings()


MODEL_SECTIONS: dict[str, Any] = {name: (create_section_class(name) | None, None) for name in MODEL_NAMES}
Profile: Any = create_model("Profile", __base__=SharedSections, **MODEL_SECTIONS)
