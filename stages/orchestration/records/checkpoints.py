"""Fetch, validate and pin the pretrained checkpoints and the directories of `start_from`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

from huggingface_hub import constants as hub_constants
from pydantic import BaseModel, TypeAdapter, ValidationError

from pipeline.errors import InputError
from pipeline.json_io import read_json, write_json
from pipeline.models.config import VQAConfig
from pipeline.models.manifest import STAGE_ONE
from pipeline.modules.backbone_config import BackboneConfig, VisionConfig
from pipeline.modules.snapshots import get_snapshot, is_complete, register_checkpoint
from pipeline.paths import REVISIONS_FILE, STATE_DIRECTORY
from pipeline.registry import get_model_class

from ..runner.digests import hash_directory, hash_value
from ..runner.record import LOCATIONS_FILE
from .plan import Plan, get_local_reference
from .validation import add_error_context

VALIDATED_DIRECTORY = STATE_DIRECTORY / "validated"
LOCATION_KEYS = ("checkpoint", "ner_model", "start_from")


@dataclass(frozen=True)
class Pin:
    """One version of a checkpoint.

    Attributes:
        reference: Its name in records: its Hub or package name, or a digest in place of a local path.
        fingerprint: Its Hub revision, package version or digest.
        location: The directory or the package to load it from.
    """

    reference: str
    fingerprint: str
    location: str

    @classmethod
    def from_directory(cls, directory: Path) -> Self:
        digest = hash_directory(directory)
        return cls(get_local_reference(digest), digest, str(directory))


type Pins = dict[str, Pin]  # by the name or path in the user's settings


def pin_checkpoints(plan: Plan, is_dry_run: bool = False) -> dict[str, Pins]:
    """Return the checkpoints that each profile section loads. Report all errors at once.

    If `is_dry_run`, nothing is downloaded or loaded, and an absent checkpoint's fingerprint is empty.
    """
    sections = ("vision", "embed_concepts", "pretrain", "retrieve_facts", *plan.params.models)
    backbones = {section: _list_required_backbones(plan, section) for section in sections}
    backbones |= {
        f"{model}.graph_answers": _list_graph_backbones(plan, model) for model in plan.params.models
    }
    pins: dict[str, Pins] = {section: {} for section in (*backbones, "link")}
    errors, revisions = [], _read_revisions()
    for section, section_backbones in backbones.items():
        for key, backbone in section_backbones:
            name = backbone.checkpoint
            if is_dry_run and not (Path(name).is_dir() or _find_cached_snapshot(name, revisions.get(name))):
                pins[section][name] = Pin(name, "", name)
                continue
            try:
                with add_error_context(f"{key}.checkpoint", plan.profile_file):
                    pins[section][name] = pin = fetch_checkpoint(name, revisions.get(name))
                if not is_dry_run:
                    with add_error_context(key, plan.profile_file):
                        validate_backbone(key, backbone, Path(pin.location), pin.fingerprint)
                        if _has_base_model(backbone) and pin.reference != name:  # a local directory
                            register_checkpoint(pin.reference, Path(pin.location))
            except InputError as error:
                errors.append(str(error))
    try:
        if plan.builds_caption_graph and (ner_model := plan.profile.link.ner_model):
            pins["link"][ner_model] = pin_ner_model(ner_model)
    except InputError as error:
        errors.append(f"{plan.profile_file}: link.ner_model: {error}")
    if errors:
        raise InputError("\n".join(dict.fromkeys(errors)))
    for kind, directory in plan.params.start_from:
        if directory and (section := "pretrain" if kind == STAGE_ONE else kind) in pins:
            pins[section][str(directory)] = Pin.from_directory(directory)
    return pins


def write_pins(pins: Mapping[str, Pins]) -> None:
    """Write the locations for the stages, and record the revision of each new Hub checkpoint."""
    all_pins = [pin for section_pins in pins.values() for pin in section_pins.values()]
    write_json(LOCATIONS_FILE, {pin.fingerprint: pin.location for pin in all_pins})
    old_revisions = _read_revisions()
    revisions = old_revisions | {
        pin.reference: pin.fingerprint for pin in all_pins if Path(pin.location).name == pin.fingerprint
    }
    if revisions != old_revisions:
        write_json(REVISIONS_FILE, dict(sorted(revisions.items())))


def replace_locations(settings: dict[str, Any], pins: Pins) -> dict[str, Any]:
    """Return `settings` with each checkpoint's reference, or "unused" if the stage does not load it."""
    return {
        key: replace_locations(value, pins)
        if isinstance(value, dict)
        else (pins[value].reference if value in pins else "unused")
        if key in LOCATION_KEYS and value
        else value
        for key, value in settings.items()
    }


def _read_revisions() -> dict[str, str]:
    try:
        return TypeAdapter(dict[str, str]).validate_json(REVISIONS_FILE.read_bytes())
    except FileNotFoundError:
        return {}
    except ValidationError as error:
        raise InputError(
            f"{REVISIONS_FILE}: expected a JSON object of checkpoint names and revisions "
            f"({error.errors()[0]['msg']}). Correct it, or delete it."
        ) from error


def _list_required_backbones(plan: Plan, section: str) -> list[tuple[str, Any]]:
    """Return the (key, settings) of each backbone that the stages of a profile section load."""
    vision = [("vision", plan.profile.vision)]
    if section == "vision":  # a trainable encoder's cache holds pixels, which need no weights
        is_used = plan.runs_pretraining or any(map(plan.needs_shared_features, plan.params.datasets))
        return vision if is_used and not plan.profile.vision.train else []
    if section == "retrieve_facts":
        is_used = any(map(plan.needs_facts, plan.params.datasets))
        return [*_find_backbones(plan.profile.retrieve_facts, section), *vision] * is_used
    is_used = (
        plan.runs_pretraining
        if section in ("embed_concepts", "pretrain")
        else section in plan.params.new_models
    )
    if not is_used:
        return []
    settings = plan.get_section(section)
    loads_vision = section == "pretrain" or (
        section in plan.params.models and settings.model.loads_profile_vision
    )
    return [*_find_backbones(settings, section), *(vision if loads_vision else [])]


def _list_graph_backbones(plan: Plan, model: str) -> list[tuple[str, Any]]:
    """Return the backbones of graph answering, which a `start_from` model also loads in order to refit it."""
    if not any(plan.uses_triples(model, dataset) for dataset in plan.params.datasets):
        return []
    return list(_find_backbones(plan.get_section(model).model.graph_answers, f"{model}.model.graph_answers"))


def _find_backbones(settings: Any, key: str) -> Iterator[tuple[str, Any]]:
    if hasattr(settings, "checkpoint"):
        yield key, settings
    if isinstance(settings, BaseModel):
        for name, value in settings:
            if name != "graph_answers":  # see `_list_graph_backbones`
                yield from _find_backbones(value, f"{key}.{name}")


def _has_base_model(settings: Any) -> bool:
    return isinstance(settings, VQAConfig) and settings.HAS_BASE_MODEL


def fetch_checkpoint(checkpoint: str, revision: str | None = None) -> Pin:
    """Pin a directory, or a Hub checkpoint at `revision`: by default the cached one, or else the latest."""
    if is_local := Path(checkpoint).is_dir():
        directory = Path(checkpoint)
    else:
        directory = _find_cached_snapshot(checkpoint, revision) or _download_snapshot(checkpoint, revision)
    if not is_complete(directory):
        raise InputError(
            f"{checkpoint} has no config.json or no weights. Name a model saved by transformers."
        )
    if "pretrained_cfg" in read_json(directory / "config.json") and not find_spec("timm"):
        raise InputError(f"{checkpoint} needs timm, which is not installed. Run `make install-gpu`.")
    return Pin.from_directory(directory) if is_local else Pin(checkpoint, directory.name, str(directory))


def pin_ner_model(model: str) -> Pin:
    """Pin a spaCy pipeline's directory, or its package."""
    if Path(model).is_dir():
        return Pin.from_directory(Path(model))
    try:
        return Pin(model, f"{model} {version(model)}", model)
    except PackageNotFoundError as error:
        raise InputError(f"{model} is not installed. See docs/papers.md, or remove it.") from error


def _find_cached_snapshot(name: str, revision: str | None) -> Path | None:
    """Return the cached snapshot of `revision`, or by default of the cache's `refs/main`.

    The Hub client takes longer to import than the rest of `check`, so it verifies each file listing once.
    """
    repository = Path(hub_constants.HF_HUB_CACHE, f"models--{name.replace('/', '--')}")
    try:
        directory = repository / "snapshots" / (revision or (repository / "refs/main").read_text())
        listing = sorted(str(path) for path in directory.iterdir() if path.exists())
        is_verified = (marker := VALIDATED_DIRECTORY / hash_value(listing)).exists()
        if not is_verified:
            directory = get_snapshot(name, revision, local_files_only=True)
    except OSError, ValueError:
        return None
    if not is_verified:
        _create_marker(marker)
    return directory if is_complete(directory) else None


def _create_marker(marker: Path) -> None:
    marker.parent.mkdir(parents=True, exist_ok=True)
    marker.touch()


def _download_snapshot(name: str, revision: str | None) -> Path:
    try:
        return get_snapshot(name, revision, local_files_only=False)
    except Exception as error:  # the Hub client raises Hub, HTTP and OS exception types
        if revision:
            raise InputError(
                f"revision {revision} of {name} could not be fetched from the Hugging Face Hub "
                f"({type(error).__name__}). Check the network, or delete its line from {REVISIONS_FILE}."
            ) from error
        raise InputError(
            f"{name} is not a local directory, and could not be fetched from the Hugging Face Hub "
            f"({type(error).__name__}). Check the name and the network, or give the path of a local copy."
        ) from error


def validate_backbone(key: str, settings: Any, directory: Path, fingerprint: str) -> None:
    """Raise InputError unless the checkpoint in `directory` loads with the `settings` at the profile's `key`.

    A success is cached, because importing transformers would triple the time of a no-op `dvc repro`.
    """
    section, role = key.partition(".")[0], key.rpartition(".")[2]
    cache_key = hash_value([role, settings.model_dump(), fingerprint, version("transformers")])
    if (marker := VALIDATED_DIRECTORY / cache_key).exists():
        return
    # The pinned snapshot is read as a directory: its Hub name could resolve to a newer revision.
    backbone = (
        settings if isinstance(settings, BackboneConfig) else BackboneConfig(checkpoint=settings.checkpoint)
    )
    try:
        if _has_base_model(settings):
            get_model_class(section).validate_checkpoint(settings, directory)
        else:
            _build_backbone(role, backbone.model_copy(update={"checkpoint": str(directory)}))
    except InputError as error:
        raise InputError(str(error).replace(str(directory), settings.checkpoint)) from error
    except Exception as error:  # transformers, tokenizers and torch each raise their own types
        cause = f"{type(error).__name__}: {str(error).partition('\n')[0].rstrip('.')}"
        raise InputError(
            f"{settings.checkpoint} does not load as {role} ({cause}). docs/training.md lists the supported "
            "architectures."
        ) from error
    _create_marker(marker)


def _build_backbone(role: str, backbone: BackboneConfig) -> None:
    from pipeline.modules.backbones import BackboneLoader, build_network_config
    from pipeline.modules.vision_encoder import VisionEncoder

    if isinstance(backbone, VisionConfig):
        VisionEncoder(
            backbone, BackboneLoader()
        )  # its constructor runs a forward pass with `size` and `taps`
        return
    config, tokenizer = build_network_config(backbone), BackboneLoader().load_tokenizer(role, backbone)
    if role == "answer_decoder":
        is_supported = hasattr(config, "scale_decoder_outputs")
    elif role == "language_model":
        is_supported = not config.is_encoder_decoder and tokenizer.eos_token_id is not None
    else:
        is_supported = not config.is_encoder_decoder and tokenizer.pad_token_id is not None
    if not is_supported:
        raise ValueError(f"its architecture is {config.model_type}")
