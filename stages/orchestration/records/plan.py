"""Derive which stages the settings require, and validate the constraints between sections."""

from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from kg.linking.config import require_scispacy
from pipeline.errors import InputError
from pipeline.graph_answers.config import GraphAnswerSettings
from pipeline.models.manifest import LOCAL_PREFIX, STAGE_ONE, read_manifest, redact_local_paths
from pipeline.modules.backbone_config import VisionConfig
from pipeline.paths import ARTIFACTS, PARAMS_FILE, PROFILES_DIRECTORY, get_external_run_name, get_run_name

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

    def uses_stage_one(self, model: str) -> bool:
        return model in self.params.new_models and self.get_section(model).model.uses_stage_one

    def uses_organ_graph(self, model: str) -> bool:
        return model in self.params.new_models and self.get_section(model).model.uses_organ_graph

    @property
    def needs_stage_one(self) -> bool:
        return any(map(self.uses_stage_one, self.params.models))

    @property
    def needs_organ_graph(self) -> bool:
        return any(map(self.uses_organ_graph, self.params.models))

    @property
    def runs_pretraining(self) -> bool:
        return self.needs_stage_one and not self.params.start_from.stage_one

    @property
    def organ_graph_path(self) -> Path | None:
        """`organ_graph.path`, or else the first KG directory among the SLAKE datasets."""
        roots = [dataset.path for dataset in self.params.datasets.values() if dataset.format == "slake"]
        # A missing root is accepted only with --allow-missing.
        directories = (root / "KG" for root in roots if (root / "KG").is_dir() or not root.exists())
        return self.params.organ_graph.path or next(directories, None)

    @property
    def builds_caption_graph(self) -> bool:
        return self.runs_pretraining or (self.needs_organ_graph and not self.organ_graph_path)

    @property
    def triples_path(self) -> Path | None:
        """`knowledge.path`, or else the first SLAKE KG directory that contains English triples."""
        if self.params.knowledge:
            return self.params.knowledge.path
        roots = [dataset.path for dataset in self.params.datasets.values() if dataset.format == "slake"]
        directories = (root / "KG" for root in roots if any(root.glob("KG/en_*.csv")) or not root.exists())
        return next(directories, None)

    @property
    def has_triples(self) -> bool:
        """Whether a source of triples exists. Triples do not trigger a build of the caption graph."""
        return bool(self.triples_path) or self.builds_caption_graph

    @property
    def needs_triples(self) -> bool:
        return any(map(self.uses_triples, self.params.models))

    def uses_triples(self, model: str) -> bool:
        return self.has_triples and self.get_graph_answer_settings(model) is not None

    def uses_private_triples(self, model: str) -> bool:
        return bool(self.params.knowledge and self.params.knowledge.private and self.uses_triples(model))

    def get_graph_answer_settings(self, model: str) -> GraphAnswerSettings | None:
        """Return the profile's `graph_answers`, or None if disabled. It also applies to `start_from`."""
        return self.get_section(model).model.graph_answers if model in self.params.scheduled_models else None

    def list_runs(self) -> list[dict[str, Any]]:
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
            vision = plan.profile.vision.model_dump()
            if settings and redact_local_paths(settings) != redact_local_paths(vision):
                raise InputError(
                    f"{directory} was trained on other image features. In {plan.profile_file}, set vision to "
                    f"{VisionConfig(**settings).model_dump_json(exclude_none=True)}. A checkpoint "
                    f'that starts with "{LOCAL_PREFIX}" stands for the local path used in training.'
                )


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
