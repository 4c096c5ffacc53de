"""What `check` tells model cards and the report about the runs and their data. It holds no path."""

from typing import Literal, TypedDict


class ScheduledRun(TypedDict):
    name: str
    model: str
    dataset: str
    seed: int
    folds: int | None
    trained_on: str | None
    answered_by: str  # the run that trained the model: another one for a test-only dataset


class SourceProvenance(TypedDict):
    format: str
    private: bool
    synthetic: bool


class DatasetProvenance(SourceProvenance):
    split: str
    train_fraction: float
    trained_on: str | None


class TriplesProvenance(TypedDict):
    origin: Literal["knowledge", "slake", "terminology"]
    has_aliases: bool  # from the terminology
    private: bool
    synthetic: bool


class TrainingProvenance(TypedDict):
    """The inputs of one model that depend on its dataset."""

    organ_graph_is_derived: bool
    organ_graph_source: str | None
    triples: TriplesProvenance | None
    private: bool  # whether private questions, captions or starting weights went into the network


class ModelProvenance(TypedDict):
    display_name: str
    is_continued: bool
    uses_stage_one: bool
    has_base_model: bool  # which the saved model names, but does not contain
    datasets: dict[str, TrainingProvenance]


class Provenance(TypedDict):
    profile: str
    terminology: SourceProvenance | None
    captions: dict[str, SourceProvenance]
    datasets: dict[str, DatasetProvenance]
    models: dict[str, ModelProvenance]


def is_private_run(sources: Provenance, model: str, dataset: str) -> bool:
    """Return whether the predictions of a model or an external system can reveal private data."""
    if sources["datasets"][dataset]["private"]:
        return True
    if model not in sources["models"]:  # an external system
        return False
    training = sources["models"][model]["datasets"][dataset]
    return training["private"] or bool(training["triples"] and training["triples"]["private"])
