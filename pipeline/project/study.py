"""Run the variants of a study, each of which overrides some of the project's settings."""

import copy
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, ValidationError

from ..errors import InputError
from ..evaluation.export import export_scores
from ..json_io import read_json
from ..paths import ARTIFACTS, PARAMS_FILE, STUDIES_DIRECTORY, STUDIES_FILE
from ..privacy import redact_paths
from ..provenance import is_private_run
from ..registry import list_model_names
from .execution_options import ExecutionOptions
from .settings import (
    get_profile_file,
    read_params,
    read_settings,
    uses_stage_one,
    validate_params,
    write_settings,
)
from .workspace import lock_workspace, prepare_workspace, reproduce_scores, resolve_external_paths

# A profile has these sections and one for each model, but may omit those that it does not use.
PROFILE_SECTIONS = (
    "link",
    "embed_graph",
    "embed_concepts",
    "vision",
    "encode_images",
    "pretrain",
    "retrieve_facts",
)
PRETRAINING_KEY_PREFIXES = ("pretrain.", "embed_")
STAGE_ONE_KEY_PREFIXES = (*PRETRAINING_KEY_PREFIXES, "kg.", "link.", "terminology", "captions")

VariantName = Annotated[str, Field(pattern=r"^\w[\w.+=-]*$")]


class StudyConfig(BaseModel, extra="forbid", coerce_numbers_to_str=True):
    """One entry of studies.yaml."""

    format: str | None = None  # if set, datasets of other formats are excluded
    compare_with: Literal["first", "network_alone"] = "first"  # the reference of each variant's difference
    settings: dict[str, Any] = {}
    variants: dict[VariantName, dict[str, Any] | None] = Field(min_length=1)

    @property
    def overrides_by_variant(self) -> dict[str, dict[str, Any]]:
        """Return each variant's overrides, merged over the study's `settings`."""
        return {name: {**self.settings, **(overrides or {})} for name, overrides in self.variants.items()}


def read_study(project_directory: Path, name: str) -> StudyConfig:
    studies = read_settings(project_directory / STUDIES_FILE)
    if name not in studies:
        raise InputError(f'{STUDIES_FILE}: no study is named "{name}". Choose from {", ".join(studies)}.')
    try:
        return StudyConfig.model_validate(studies[name])
    except ValidationError as error:
        first_error = error.errors()[0]
        key = ".".join(map(str, (name, *first_error["loc"])))
        raise InputError(f"{STUDIES_FILE}: {key}: {first_error['msg']}. See docs/studies.md.") from error


def run_study(
    project_directory: Path,
    name: str,
    variants: Sequence[str],
    seeds: Sequence[int],
    share_stage_one: bool,
    options: ExecutionOptions | None = None,
) -> None:
    """Write each run's scores to `studies/<name>/<variant>/<run>/`, without changing the project's settings.

    Args:
        variants: The variants to run. If empty, all of them.
        seeds: The seeds to run. If empty, those of params.yaml.
        share_stage_one: If true, the seed applies only to fine-tuning.
        options: If set, a variant's stages run concurrently, across all seeds that share a stage one.
    """
    project_directory = project_directory.resolve()
    study, params = read_study(project_directory, name), read_params(project_directory / PARAMS_FILE)
    overrides_by_variant = study.overrides_by_variant
    params.pop("external", None)  # a study scores only the models that it trains
    if study.format:
        params["datasets"] = {
            key: dataset
            for key, dataset in params["datasets"].items()
            if dataset.get("format") == study.format
        }
        if not params["datasets"]:
            raise InputError(
                f"{PARAMS_FILE}: datasets: the study {name} requires a dataset with format {study.format}."
            )
    if unknown_variants := set(variants) - set(overrides_by_variant):
        raise InputError(
            f"{STUDIES_FILE}: {name} has no variant {min(unknown_variants)}. "
            f"Choose from {', '.join(overrides_by_variant)}."
        )
    selected_overrides = {
        variant: overrides_by_variant[variant] for variant in variants or overrides_by_variant
    }
    # A no-op override would be misreported as an ablation with zero effect.
    for variant, overrides in selected_overrides.items():
        validate_params(apply_overrides(params, {}, overrides)[0], f"{STUDIES_FILE}: {name}.{variant}")
        _validate_against_start_from(f"{name}.{variant}", overrides, params)
        _validate_pretraining_overrides(f"{name}.{variant}", overrides, params, project_directory)

    with lock_workspace(project_directory):
        workspace = prepare_workspace(project_directory)
        params = resolve_external_paths(params, project_directory)
        for variant, overrides in selected_overrides.items():
            variant_directory = project_directory / STUDIES_DIRECTORY / name / variant
            profile_file = get_profile_file(overrides.get("profile", params["profile"]))
            profile = read_settings(project_directory / profile_file)
            shutil.rmtree(staging_directory := workspace / "staging", ignore_errors=True)
            seed_groups = [[seed] for seed in dict.fromkeys(seeds or params["seeds"])]
            if options and (share_stage_one or not _runs_pretraining(params, profile, overrides)):
                seed_groups = [[seed for (seed,) in seed_groups]]
            for seed_group in seed_groups:
                print(f"Study {name}: {variant}, seed {', '.join(map(str, seed_group))}", flush=True)
                seed_overrides: dict[str, Any] = {"seeds": seed_group}
                pretrain_section = None if share_stage_one or seed_group[1:] else profile.get("pretrain")
                if pretrain_section and seed_group[0] != pretrain_section.get("training", {}).get("seed", 0):
                    seed_overrides["pretrain.training.seed"] = seed_group[0]
                variant_params, variant_profile = apply_overrides(params, profile, overrides | seed_overrides)
                write_settings(workspace / PARAMS_FILE, variant_params)
                write_settings(workspace / profile_file, variant_profile)
                reproduce_scores(workspace, f"{name}: {variant}", options)
                _copy_scores(workspace, profile_file, staging_directory)
            # Replace the whole directory, so that a variant never mixes runs with different settings.
            shutil.rmtree(variant_directory, ignore_errors=True)
            shutil.move(staging_directory, variant_directory)


def _runs_pretraining(params: Any, profile: Any, overrides: Mapping[str, Any]) -> bool:
    params, profile = apply_overrides(params, profile, overrides)
    start_from = params.get("start_from") or {}
    return not start_from.get("stage_one") and any(
        uses_stage_one(model, profile) and not start_from.get(model) for model in params["models"]
    )


def apply_overrides(params: Any, profile: Any, overrides: Mapping[str, Any]) -> tuple[Any, Any]:
    """Return copies of `params` and `profile`, with each of `overrides` applied by its top-level key."""
    params, profile = copy.deepcopy(params), copy.deepcopy(profile)
    profile_sections = {*profile, *PROFILE_SECTIONS, *list_model_names()}
    for key, value in overrides.items():
        key_path = key.split(".")
        _set_nested_value(profile if key_path[0] in profile_sections else params, key_path, value)
    return params, profile


def _set_nested_value(settings: Any, key_path: list[str], value: Any) -> None:
    """Set `value` at `key_path`, creating missing sections. The component `*` matches every existing key."""
    first_key, *remaining_keys = key_path
    for key in list(settings) if first_key == "*" else [first_key]:
        if remaining_keys:
            if isinstance(settings.get(key), bool | None):  # `graph_answers: true` is shorthand for a mapping
                settings[key] = {}
            _set_nested_value(settings[key], remaining_keys, value)
        else:
            settings[key] = copy.deepcopy(value)


def _copy_scores(workspace: Path, profile_file: Path, output_directory: Path) -> None:
    """Copy each trained run's scores, params.yaml and profile to `output_directory/<run>/`, anonymized."""
    sources = read_json(workspace / ARTIFACTS.get_stage_record("report"))["settings"]["sources"]
    for run in read_json(workspace / ARTIFACTS.run_list):
        if run["trained_on"]:
            continue
        run_directory = output_directory / run["name"]
        is_private = is_private_run(sources, run["model"], run["dataset"])
        export_scores(workspace / ARTIFACTS.get_scores(run["name"]), run_directory, is_private)
        for file in (PARAMS_FILE, profile_file):
            write_settings(
                run_directory / file.name, redact_paths(read_settings(workspace / file), workspace)
            )


def _validate_against_start_from(label: str, overrides: Mapping[str, Any], params: Any) -> None:
    """Raise InputError if `overrides` configures a model that is loaded from `start_from`."""
    start_from = params.get("start_from") or {}
    for model in ("stage_one", *(overrides.get("models") or params.get("models") or list_model_names())):
        ignored_keys = [
            key for key in overrides if key.startswith((*STAGE_ONE_KEY_PREFIXES, f"{model}.model."))
        ]
        if start_from.get(model) and ignored_keys:
            raise InputError(
                f"{STUDIES_FILE}: {label}: {ignored_keys[0]} has no effect while {PARAMS_FILE} sets "
                f"start_from.{model}. Remove one of them."
            )


def _validate_pretraining_overrides(
    label: str, overrides: Mapping[str, Any], params: Any, project_directory: Path
) -> None:
    """Raise InputError if a variant overrides pretraining and runs a model that does not load stage one."""
    pretraining_keys = [key for key in overrides if key.startswith(PRETRAINING_KEY_PREFIXES)]
    if not pretraining_keys:
        return
    profile = read_settings(project_directory / get_profile_file(overrides.get("profile", params["profile"])))
    params, profile = apply_overrides(params, profile, overrides)
    if unaffected_models := [model for model in params["models"] if not uses_stage_one(model, profile)]:
        raise InputError(
            f"{STUDIES_FILE}: {label}: {pretraining_keys[0]} has no effect on {unaffected_models[0]}, which "
            "does not load stage one under these settings. In the study, set `models` to models that load "
            "it, or enable it in the model's settings."
        )
