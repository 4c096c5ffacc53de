"""Write the paths of discovered datasets to params.yaml, preserving its comments and other settings."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import CommentedMap

from ..data.datasets.captions import CaptionSource, count_images
from ..data.datasets.discovery import discover_datasets
from ..errors import InputError
from ..evaluation.protocols import PAPER_MODELS, PAPER_MODELS_BY_FORMAT, PAPER_SPLITS
from ..paths import DEMO_DIRECTORY, PROFILES_DIRECTORY
from ..registry import list_model_names
from .settings import get_profile_file, read_params, read_settings, update_settings, uses_stage_one

DOWNLOADS_BY_SECTION = {"terminology": "ontologies", "captions": "rocov2", "datasets": "slake vqa_rad"}
PAPER_SEEDS = [0, 1, 2, 3, 4]  # KG-CMI reports the mean of five runs


def configure_project(
    params_file: Path, data_directory: Path, profile_name: str | None, use_paper_preset: bool = False
) -> str:
    """Replace the demo's entries with the data under `data_directory`, and return a summary to print.

    Existing entries keep their other settings.

    Args:
        profile_name: The profile to select. None keeps the current one, or replaces `demo` with `cpu`.
        use_paper_preset: Whether to also select the papers' models, seeds and splits.

    Raises:
        InputError: If the profile is unknown or required data is missing. `params_file` is then unchanged.
    """
    project_directory, params = params_file.parent, read_params(params_file, allow_missing=True)
    current_profile_name = params.get("profile") or "demo"
    profile_name = profile_name or ("cpu" if current_profile_name == "demo" else current_profile_name)
    profile_names = sorted(path.stem for path in (project_directory / PROFILES_DIRECTORY).glob("*.yaml"))
    if profile_name not in profile_names:
        raise InputError(f'Unknown profile "{profile_name}". Choose from {", ".join(profile_names)}.')
    params["profile"] = profile_name

    discovered_datasets = discover_datasets(data_directory, project_directory / DEMO_DIRECTORY)
    summary_lines = [
        *_update_terminology(params, discovered_datasets.terminology),
        *_update_section(params, "captions", discovered_datasets.captions, defaults={}),
        *_update_section(params, "datasets", discovered_datasets.datasets, defaults={"split": "official"}),
    ]

    profile = read_settings(project_directory / get_profile_file(profile_name))
    models = params.get("models") or [name for name in list_model_names() if name in profile]
    needs_stage_one = use_paper_preset or any(uses_stage_one(model, profile) for model in models)
    needs_pretraining = needs_stage_one and not params.get("start_from")
    required_keys = list(DOWNLOADS_BY_SECTION) if needs_pretraining else ["datasets"]
    if missing_keys := [key for key in required_keys if not params.get(key) or _is_demo_entry(params[key])]:
        downloads = " ".join(DOWNLOADS_BY_SECTION[key] for key in missing_keys)
        raise InputError(
            f"{data_directory}: found no {' and no '.join(missing_keys)}, so {params_file} is unchanged. "
            f"To download open data, run: kgvqa download {downloads} --to {data_directory}"
        )
    if use_paper_preset:
        summary_lines += [
            f"captions.{name} is omitted: the papers used ROCO, whose images were found."
            for name in apply_paper_preset(params, discovered_datasets.captions)
        ]
    update_settings(params_file, params)

    next_command = "kgvqa preflight" if use_paper_preset else "dvc repro"
    summary_lines.append(f"Wrote {params_file} with profile {profile_name}. Next: {next_command}")
    return "\n".join([f"Found under {data_directory}:", *summary_lines])


def apply_paper_preset(params: Any, discovered_captions: Mapping[str, Mapping[str, str]]) -> list[str]:
    """Select the papers' models, seeds and splits in place, and return the removed caption sources' names.

    A discovered ROCOv2 is removed if ROCO has images, because the papers used ROCO and the two overlap.
    """
    # Slice assignment preserves the lists' YAML style and comments.
    for key, values in (("seeds", PAPER_SEEDS), ("models", PAPER_MODELS)):
        params[key] = params.get(key) or []
        params[key][:] = values
    params["score_on"] = "test"
    for source_settings in params["datasets"].values():
        if source_settings["format"] in PAPER_SPLITS and source_settings.get("split") == "official":
            source_settings["split"] = PAPER_SPLITS[source_settings["format"]]
        if source_settings["format"] in PAPER_MODELS_BY_FORMAT:
            source_settings.setdefault("models", list(PAPER_MODELS_BY_FORMAT[source_settings["format"]]))

    captions = params["captions"]
    rocov2_paths = [
        source_settings["path"]
        for source_settings in discovered_captions.values()
        if source_settings["format"] == "rocov2"
    ]
    rocov2_names = [
        name for name, source_settings in captions.items() if source_settings["path"] in rocov2_paths
    ]
    roco_sources = (
        CaptionSource.model_validate(source_settings)
        for source_settings in discovered_captions.values()
        if source_settings["format"] == "roco"
    )
    if not (rocov2_names and any(count_images(source)[0] for source in roco_sources)):
        return []
    for name in rocov2_names:
        del captions[name]
    return rocov2_names


def _update_terminology(params: Any, location: Mapping[str, str] | None) -> list[str]:
    """Set `terminology` to `location`, unless that would replace the user's UMLS with another format."""
    current_entry = params.get("terminology") or {}
    has_umls = current_entry.get("format") == "umls" and not _is_demo_entry(current_entry)
    if not location or (has_umls and location["format"] != "umls"):
        return []
    return [_update_entry(params, "terminology", "terminology", location, defaults={})]


def _update_section(
    params: Any, key: str, locations: Mapping[str, Mapping[str, str]], defaults: Mapping[str, str]
) -> list[str]:
    """Replace the demo entries of `params[key]` with `locations`, and return a summary line for each."""
    section = params[key] = params.get(key) or {}
    for name in [name for name, source_settings in section.items() if _is_demo_entry(source_settings)]:
        del section[name]
    summary_lines = []
    for name, location in locations.items():
        while section.get(name, location).get("format") != location["format"]:
            name += "_found"
        summary_lines.append(_update_entry(section, name, f"{key}.{name}", location, defaults))
    return summary_lines


def _update_entry(
    section: Any, name: str, label: str, location: Mapping[str, str], defaults: Mapping[str, str]
) -> str:
    """Set the format and path of `section[name]`, and return a summary line.

    The entry's other settings are preserved if its format is unchanged.
    """
    old_entry = section.get(name) or {}
    is_moved = old_entry and not _is_demo_entry(old_entry) and old_entry.get("path") != location["path"]
    suffix = f", replacing {old_entry.get('path')}" if is_moved else ""
    if old_entry.get("format") == location["format"]:
        # An in-place update preserves the comment attached to each key.
        old_entry.update({**{key: defaults[key] for key in defaults if key not in old_entry}, **location})
    else:
        section[name] = CommentedMap(
            {**location, **{key: defaults[key] for key in defaults if key not in location}}
        )
        section[name].fa.set_flow_style()
    return f"  {label:<20}{location['format']:<9}{location['path']}{suffix}"


def _is_demo_entry(source_settings: Mapping[str, Any]) -> bool:
    return Path(str(source_settings.get("path"))).is_relative_to(DEMO_DIRECTORY)
