"""Fetch, validate and fingerprint the pretrained checkpoints."""

from collections.abc import Iterator
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from huggingface_hub import constants as hub_constants
from pydantic import BaseModel

from pipeline.errors import InputError
from pipeline.json_io import read_json
from pipeline.modules.backbone_config import BackboneConfig, VisionConfig
from pipeline.paths import STATE_DIRECTORY

from ..runner.digests import hash_files, hash_value
from .plan import Plan
from .validation import add_error_context

VALIDATED_DIRECTORY = STATE_DIRECTORY / "validated"
METADATA_PATTERNS = ["*.json", "*.txt", "*.model"]
WEIGHT_PATTERNS = ("model*.safetensors", "pytorch_model*.bin")


def fingerprint_checkpoints(plan: Plan, is_dry_run: bool = False) -> dict[str, dict[str, str]]:
    """Return the Hub revision or digest of each checkpoint, by profile section. Report all errors at once.

    If `is_dry_run`, nothing is downloaded or loaded, and an absent checkpoint's fingerprint is empty.
    """
    fingerprints: dict[str, dict[str, str]] = {}
    errors = []
    for section in ("vision", "embed_concepts", "pretrain", *plan.params.models):
        fingerprints[section] = {}
        for key, backbone in [
            *_list_required_backbones(plan, section),
            *_list_graph_backbones(plan, section),
        ]:
            if is_dry_run and not _find_local_directory(backbone.checkpoint):
                fingerprints[section][backbone.checkpoint] = ""
                continue
            try:
                with add_error_context(f"{key}.checkpoint", plan.profile_file):
                    directory, fingerprint = fetch_checkpoint(backbone.checkpoint)
                if not is_dry_run:
                    with add_error_context(key, plan.profile_file):
                        validate_backbone(key, backbone, directory, fingerprint)
                fingerprints[section][backbone.checkpoint] = fingerprint
            except InputError as error:
                errors.append(str(error))
    try:
        ner_model = plan.profile.link.ner_model if plan.builds_caption_graph else None
        fingerprints["link"] = {ner_model: fingerprint_ner_model(ner_model)} if ner_model else {}
    except InputError as error:
        errors.append(f"{plan.profile_file}: link.ner_model: {error}")
    if errors:
        raise InputError("\n".join(dict.fromkeys(errors)))
    return fingerprints


def _list_required_backbones(plan: Plan, section: str) -> list[tuple[str, Any]]:
    """Return the (key, settings) of each backbone that the stages of a profile section load."""
    vision = [("vision", plan.profile.vision)]
    if section == "vision":  # a trainable encoder's cache holds pixels, which need no weights
        return [] if plan.profile.vision.train else vision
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


def _list_graph_backbones(plan: Plan, section: str) -> list[tuple[str, Any]]:
    """Return the backbones of graph answering, which a `start_from` model also loads in order to refit it."""
    if not plan.uses_triples(section):
        return []
    return list(_find_backbones(plan.get_graph_answer_settings(section), f"{section}.model.graph_answers"))


def _find_backbones(settings: Any, key: str) -> Iterator[tuple[str, Any]]:
    if hasattr(settings, "checkpoint"):
        yield key, settings
    elif isinstance(settings, BaseModel):
        for name, value in settings:
            if name != "graph_answers":  # see `_list_graph_backbones`
                yield from _find_backbones(value, f"{key}.{name}")


def fetch_checkpoint(checkpoint: str) -> tuple[Path, str]:
    """Return the checkpoint's local directory and its fingerprint."""
    is_local = Path(checkpoint).is_dir()
    directory = _find_local_directory(checkpoint) or _download_snapshot(checkpoint)
    if not _is_complete(directory):
        raise InputError(
            f"{checkpoint} has no config.json or no weights. Name a model saved by transformers."
        )
    if "pretrained_cfg" in read_json(directory / "config.json") and not find_spec("timm"):
        raise InputError(f"{checkpoint} needs timm, which is not installed. Run `make install-gpu`.")
    return directory, hash_files([directory]) if is_local else directory.name


def fingerprint_ner_model(model: str) -> str:
    """Return the digest of a spaCy pipeline's directory, or the version of its package."""
    if Path(model).is_dir():
        return hash_files([Path(model)])
    try:
        return version(model)
    except PackageNotFoundError as error:
        raise InputError(f"{model} is not installed. See docs/papers.md, or remove it.") from error


def _is_complete(directory: Path) -> bool:
    has_weights = any(any(directory.glob(pattern)) for pattern in WEIGHT_PATTERNS)
    return has_weights and (directory / "config.json").is_file()


def _find_local_directory(checkpoint: str) -> Path | None:
    return Path(checkpoint) if Path(checkpoint).is_dir() else _find_cached_snapshot(checkpoint)


def _find_cached_snapshot(name: str) -> Path | None:
    """Return a cached revision. It is pinned, so that a new Hub revision never invalidates a stage.

    The Hub client takes longer to import than the rest of `check`, so it verifies each file listing once.
    """
    repository = Path(hub_constants.HF_HUB_CACHE, f"models--{name.replace('/', '--')}")
    try:
        directory = repository / "snapshots" / (repository / "refs/main").read_text()
        listing = sorted(str(path) for path in directory.iterdir() if path.exists())
        is_verified = (marker := VALIDATED_DIRECTORY / hash_value(listing)).exists()
        if not is_verified:
            directory = _get_snapshot(name, local_files_only=True)
    except OSError, ValueError:
        return None
    if not is_verified:
        _create_marker(marker)
    return directory if _is_complete(directory) else None


def _create_marker(marker: Path) -> None:
    marker.parent.mkdir(parents=True, exist_ok=True)
    marker.touch()


def _download_snapshot(name: str) -> Path:
    try:
        return _get_snapshot(name, local_files_only=False)
    except Exception as error:  # the Hub client raises Hub, HTTP and OS exception types
        raise InputError(
            f"{name} is not a local directory, and could not be fetched from the Hugging Face Hub "
            f"({type(error).__name__}). Check the name and the network, or give the path of a local copy."
        ) from error


def _get_snapshot(name: str, local_files_only: bool) -> Path:
    """Return the snapshot with safetensors weights, or with PyTorch weights if it has none."""
    from huggingface_hub import snapshot_download

    for pattern in WEIGHT_PATTERNS:
        patterns = [*METADATA_PATTERNS, pattern]
        directory = Path(
            snapshot_download(
                name, allow_patterns=patterns, ignore_patterns="*/*", local_files_only=local_files_only
            )
        )
        if _is_complete(directory):
            break
    return directory


def validate_backbone(key: str, settings: Any, directory: Path, fingerprint: str) -> None:
    """Raise InputError unless the checkpoint in `directory` loads with the `settings` at the profile's `key`.

    A success is cached, because importing transformers would triple the time of a no-op `dvc repro`.
    """
    role = key.rpartition(".")[2]
    cache_key = hash_value([role, settings.model_dump(), fingerprint, version("transformers")])
    if (marker := VALIDATED_DIRECTORY / cache_key).exists():
        return
    # The pinned snapshot is read as a directory: its Hub name could resolve to a newer revision.
    backbone = (
        settings if isinstance(settings, BackboneConfig) else BackboneConfig(checkpoint=settings.checkpoint)
    )
    try:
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
