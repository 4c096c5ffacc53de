"""Describe the data behind the scheduled runs, for model cards and the report."""

from collections.abc import Sequence
from pathlib import Path

from pipeline.paths import DEMO_DIRECTORY
from pipeline.provenance import (
    DatasetProvenance,
    ModelProvenance,
    Provenance,
    SourceProvenance,
    TrainingProvenance,
    TriplesProvenance,
)

from .plan import Plan


def describe_provenance(plan: Plan, models: Sequence[str], dataset_names: Sequence[str]) -> Provenance:
    params, terminology = plan.params, plan.params.terminology
    return Provenance(
        profile=params.profile,
        terminology=_describe_source(terminology.format, terminology.path, False) if terminology else None,
        captions={
            name: _describe_source(source.format, source.path, source.private)
            for name, source in params.captions.items()
        },
        datasets={name: _describe_dataset(plan, name) for name in dataset_names},
        models={
            model: ModelProvenance(
                display_name=plan.get_section(model).model.DISPLAY_NAME,
                is_continued=plan.is_continued(model),
                uses_stage_one=plan.uses_stage_one(model),
                has_base_model=plan.get_section(model).model.HAS_BASE_MODEL,
                datasets={
                    name: _describe_training(plan, model, params.datasets[name].trained_on or name)
                    for name in dataset_names
                    if params.is_scheduled(model, name)
                },
            )
            for model in models
        },
    )


def _describe_source(source_format: str, path: Path, is_private: bool) -> SourceProvenance:
    return SourceProvenance(
        format=source_format, private=is_private, synthetic=path.is_relative_to(DEMO_DIRECTORY)
    )


def _describe_dataset(plan: Plan, name: str) -> DatasetProvenance:
    dataset = plan.params.datasets[name]
    # The answers of a model come from its training set, so that set's privacy applies too.
    is_private = dataset.private or plan.params.datasets[dataset.trained_on or name].private
    return {
        **_describe_source(dataset.format, dataset.path, is_private),
        "split": dataset.split,
        "train_fraction": dataset.train_fraction,
        "trained_on": dataset.trained_on,
    }


def _describe_training(plan: Plan, model: str, dataset: str) -> TrainingProvenance:
    params, organ_graph_source, triples = plan.params, None, None
    if plan.derives_organ_graph(model, dataset):
        organ_graph_source = "derived from the caption graph"
    elif plan.uses_organ_graph(model):
        organ_graph_source = (
            "the triples of `organ_graph.path`" if params.organ_graph.path else "SLAKE's KG directory"
        )
    if plan.uses_triples(model, dataset) or plan.uses_facts(model, dataset):
        path = plan.get_triples_path(dataset)
        triples = TriplesProvenance(
            origin="knowledge" if params.knowledge else "slake" if path else "terminology",
            has_aliases=plan.builds_caption_graph,
            private=bool(params.knowledge and params.knowledge.private),
            synthetic=bool(path and path.is_relative_to(DEMO_DIRECTORY)),
        )
    return TrainingProvenance(
        organ_graph_is_derived=plan.derives_organ_graph(model, dataset),
        organ_graph_source=organ_graph_source,
        triples=triples,
        private=plan.is_private_network(model, dataset),
    )
