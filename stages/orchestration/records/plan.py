"""Derive which stages the settings require, and validate the constraints between sections."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

from kg.linking.config import require_scispacy
from pipeline.errors import InputError
from pipeline.models.manifest import STAGE_ONE, read_manifest, redact_local_paths
from pipeline.modules.backbone_config import LOCAL_PREFIX, VisionConfig
from pipeline.origin import read_origin
from pipeline.paths import (
    ARTIFACTS,
    DEMO_DIRECTORY,
    PARAMS_FILE,
    PROFILES_DIRECTORY,
    get_external_run_name,
    get_run_name,
)
from pipeline.provenance import ScheduledRun
from pipeline.registry import get_config_class

from ..runner.digests import hash_directory
from .schema import Params, Profile
from .validation import add_error_context, read_validated_yaml


@dataclass(frozen=True)
class Plan:
    params: Params
    profile: Any
    profile_file: Path

    def get_section(self, name: str) -> Any:
        if (section := getattr(self.profile, name)) is None:
            raise InputError(
                f"{self.profile_file}: {name}: missing, and required by `models` in {PARAMS_FILE}. Add it."
            )
        return section

    def get_model_config(self, model: str) -> Any:
        """Return the settings of the `start_from` model, unvalidated, or else those of the profile."""
        if directory := getattr(self.params.start_from, model):
            return get_config_class(model).model_construct(**read_manifest(directory, model)[1])
        return self.get_section(model).model

    def uses_stage_one(self, model: str) -> bool:
        return model in self.params.new_models and self.get_section(model).model.uses_stage_one

    def uses_organ_graph(self, model: str) -> bool:
        return model in self.params.new_models and self.get_section(model).model.uses_organ_graph

    @property
    def needs_stage_one(self) -> bool:
        return any(map(self.uses_stage_one, self.params.models))

    @property
    def runs_pretraining(self) -> bool:
        return self.needs_stage_one and not self.params.start_from.stage_one

    def is_continued(self, model: str) -> bool:
        start_from = self.params.start_from
        return bool(getattr(start_from, model) or (self.uses_stage_one(model) and start_from.stage_one))

    def list_models(self, dataset: str) -> list[str]:
        """Return the models that are trained on `dataset`."""
        params = self.params
        is_trainable = not params.datasets[dataset].trained_on
        return [model for model in params.models if is_trainable and params.is_scheduled(model, dataset)]

    # Each dataset's graphs

    def find_slake_graph(self, dataset: str, setting: str) -> Path | None:
        """Return the KG directory of `dataset`, or else that of the one other, non-synthetic SLAKE.

        Raises:
            InputError: If there are several others. The message recommends `setting`.
        """
        directories = {
            name: entry.path / "KG"
            for name, entry in self.params.datasets.items()
            # The root is missing in a clone that pulled the artifacts.
            if entry.format == "slake" and ((entry.path / "KG").is_dir() or not entry.path.exists())
        }
        if dataset in directories:
            return directories[dataset]
        candidates = sorted(
            {path for path in directories.values() if not path.is_relative_to(DEMO_DIRECTORY)}
        )
        if len(candidates) > 1:
            raise InputError(
                f"{PARAMS_FILE}: datasets.{dataset}: it has no graph of its own, and could use that of "
                f"{' or '.join(map(str, candidates))}. Set {setting} to one of them."
            )
        return next(iter(candidates), None)

    def get_organ_graph_path(self, dataset: str) -> Path | None:
        return self.params.organ_graph.path or self.find_slake_graph(dataset, "organ_graph.path")

    def needs_organ_graph(self, dataset: str) -> bool:
        return any(map(self.uses_organ_graph, self.list_models(dataset)))

    def derives_organ_graph(self, model: str, dataset: str) -> bool:
        return self.uses_organ_graph(model) and not self.get_organ_graph_path(dataset)

    @cached_property
    def builds_caption_graph(self) -> bool:
        return self.runs_pretraining or any(
            self.derives_organ_graph(model, dataset)
            for dataset in self.params.datasets
            for model in self.list_models(dataset)
        )

    def get_triples_path(self, dataset: str) -> Path | None:
        """Return `knowledge.path`, or else SLAKE's KG directory unless it lacks English triples."""
        if self.params.knowledge:
            return self.params.knowledge.path
        directory = self.find_slake_graph(dataset, "knowledge.path")
        return (
            directory if directory and (any(directory.glob("en_*.csv")) or not directory.exists()) else None
        )

    def uses_triples(self, model: str, dataset: str) -> bool:
        """Return whether `model` answers from triples on `dataset`. They trigger no caption graph."""
        is_enabled = model in self.list_models(dataset) and self.get_section(model).model.graph_answers
        return bool(is_enabled and (self.get_triples_path(dataset) or self.builds_caption_graph))

    def uses_facts(self, model: str, dataset: str) -> bool:
        return model in self.list_models(dataset) and self.get_model_config(model).uses_facts

    def needs_facts(self, dataset: str) -> bool:
        is_exported = bool(self.params.export_facts) and not self.params.datasets[dataset].trained_on
        return is_exported or any(self.uses_facts(model, dataset) for model in self.params.models)

    def needs_triples(self, dataset: str) -> bool:
        return self.needs_facts(dataset) or any(
            self.uses_triples(model, dataset) for model in self.params.models
        )

    def needs_shared_features(self, dataset: str) -> bool:
        return self.needs_facts(dataset) or any(
            self.params.is_scheduled(model, dataset) and self.get_model_config(model).uses_shared_vision
            for model in self.params.models
        )

    # Privacy

    @property
    def has_private_captions(self) -> bool:
        return any(source.private for source in self.params.captions.values())

    @property
    def is_private_stage_one(self) -> bool:
        directory = self.params.start_from.stage_one
        return read_origin(directory).private if directory else self.has_private_captions

    def has_private_triples(self, dataset: str) -> bool:
        if knowledge := self.params.knowledge:
            return knowledge.private
        return not self.get_triples_path(dataset) and self.has_private_captions

    def is_private_network(self, model: str, dataset: str) -> bool:
        """Return whether private questions, captions, facts or weights train `model` on `dataset`."""
        directory = getattr(self.params.start_from, model)
        return bool(
            self.params.datasets[dataset].private
            or (directory and read_origin(directory).private)
            or (self.uses_stage_one(model) and self.is_private_stage_one)
            or (self.derives_organ_graph(model, dataset) and self.has_private_captions)
            or (self.uses_facts(model, dataset) and self.has_private_triples(dataset))
        )

    def list_runs(self) -> list[ScheduledRun]:
        params = self.params
        return [
            {
                "name": get_run_name(model, name, seed),
                "model": model,
                "dataset": name,
                "seed": seed,
                "folds": dataset.cross_validation_folds,
                "trained_on": dataset.trained_on,
                "answered_by": get_run_name(model, dataset.trained_on or name, seed),
            }
            for (name, dataset), model, seed in product(params.datasets.items(), params.models, params.seeds)
            if params.is_scheduled(model, name)
        ]


def read_plan(params: Params) -> Plan:
    """Read the profile, and validate it against `params`."""
    profile_file = PROFILES_DIRECTORY / f"{params.profile}.yaml"
    if not profile_file.is_file():
        names = ", ".join(sorted(path.stem for path in PROFILES_DIRECTORY.glob("*.yaml")))
        raise InputError(f'{PARAMS_FILE}: profile: unknown profile "{params.profile}". Choose {names}.')
    plan = Plan(params, read_validated_yaml(Profile, profile_file), profile_file)
    _validate_graph_inputs(plan)
    _validate_datasets(params)
    _validate_external(plan)
    _validate_start_from(plan)
    _validate_facts(plan)
    _validate_training(plan)
    if params.runtime and params.runtime.device.startswith("cuda"):
        from pipeline.devices import select_device  # imports torch

        with add_error_context("runtime.device"):
            select_device(params.runtime.device)
    return plan


def _validate_graph_inputs(plan: Plan) -> None:
    params = plan.params
    if not plan.builds_caption_graph:
        return
    require_scispacy()
    if params.terminology and params.captions:
        return
    if plan.runs_pretraining:
        with add_error_context("captions" if params.terminology else "terminology"):
            raise InputError(
                "stage one needs this. Add it, or set start_from.stage_one to a pretrained directory."
            )
    with add_error_context("organ_graph.path"):
        raise InputError(
            "without terminology and captions there is no caption graph to derive the organ graph from. Set "
            "it to SLAKE's KG directory or to a file of triples."
        )


def _validate_facts(plan: Plan) -> None:
    for name in plan.params.datasets:
        if plan.needs_facts(name) and not (plan.get_triples_path(name) or plan.builds_caption_graph):
            with add_error_context("knowledge.path"):
                raise InputError(
                    f"facts are to be retrieved for `{name}`, which has no triples. Set it to a file."
                )


def _validate_datasets(params: Params) -> None:
    trainable_names = [name for name, dataset in params.datasets.items() if not dataset.trained_on]
    for name, dataset in params.datasets.items():
        if dataset.trained_on and dataset.trained_on not in trainable_names:
            with add_error_context(f"datasets.{name}.trained_on"):
                raise InputError(
                    f'"{dataset.trained_on}" has no training rows here. Choose from {trainable_names}.'
                )
        if dataset.trained_on and params.datasets[dataset.trained_on].cross_validation_folds:
            with add_error_context(f"datasets.{name}.trained_on"):
                raise InputError(
                    f'"{dataset.trained_on}" is cross-validated, so it has one model for each fold. Add an '
                    "entry for the same data with `split: by_image` or with a `fold`, and name that entry."
                )
    if not params.scheduled_models:
        with add_error_context("models"):
            raise InputError(f"the `models` of every dataset exclude {params.models}. Change one of them.")


def _validate_external(plan: Plan) -> None:
    params, runs = plan.params, plan.list_runs()
    # `kgvqa compare` reads reports/MODEL-DATASET as all seeds of a model.
    used_names = {name for run in runs for name in (run["name"], f"{run['model']}-{run['dataset']}")}
    for name, system in (params.external or {}).items():
        with add_error_context(f"external.{name}"):
            if name in params.models:
                raise InputError(f"{name} is the name of a model. Rename it.")
            if system.dataset not in params.datasets:
                raise InputError(
                    f'dataset: unknown dataset "{system.dataset}". Choose from {", ".join(params.datasets)}.'
                )
            if (run_name := get_external_run_name(name, system.dataset)) in used_names:
                raise InputError(f"another run is also named {run_name}. Rename this entry.")
        used_names.add(run_name)


def _validate_start_from(plan: Plan) -> None:
    for kind, directory in plan.params.start_from:
        if not directory:
            continue
        with add_error_context(f"start_from.{kind}"):
            if directory.resolve().is_relative_to(ARTIFACTS.root.resolve()):
                raise InputError(
                    f"this run would replace {directory}. Copy it out of {ARTIFACTS.root}/ first."
                )
            config = read_manifest(directory, kind)[1]
            stage_one = config if kind == STAGE_ONE else config.get(STAGE_ONE)
            settings = stage_one["vision"] if stage_one else config.get("shared_vision")
            if settings and not _matches_saved_vision(plan.profile.vision, settings):
                raise InputError(
                    f"{directory} was trained on other image features. In {plan.profile_file}, set vision to "
                    f"{VisionConfig(**settings).model_dump_json(exclude_none=True)}. A checkpoint "
                    f'that starts with "{LOCAL_PREFIX}" stands for the local directory used in training.'
                )


def _matches_saved_vision(vision: VisionConfig, saved_settings: dict[str, Any]) -> bool:
    """Compare a local checkpoint by its content, or by its path if that is what the model recorded."""
    settings = vision.model_dump()
    if redact_local_paths(saved_settings) == redact_local_paths(settings):
        return True
    return saved_settings == settings | {
        "checkpoint": get_local_reference(hash_directory(Path(vision.checkpoint)))
    }


def get_local_reference(digest: str) -> str:
    """Return the name under which records and saved models refer to a local directory with `digest`."""
    return f"{LOCAL_PREFIX}{digest[:16]}"


def _validate_training(plan: Plan) -> None:
    process_count = plan.params.runtime.processes if plan.params.runtime else 1
    for name in ["pretrain"] * plan.runs_pretraining + plan.params.scheduled_models:
        section = plan.get_section(name)
        with add_error_context(f"{name}.training", plan.profile_file):
            section.training.validate_process_count(process_count)
            if section.training.augment and not (
                plan.profile.vision.train or getattr(section.model, "vision", None)
            ):
                raise InputError(
                    "augment needs pixels, but features are cached. Remove it, or set vision.train."
                )
