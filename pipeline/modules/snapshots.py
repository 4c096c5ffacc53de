"""Find a checkpoint's directory: a snapshot of the Hugging Face Hub, or a local one that was registered."""

from pathlib import Path

from ..paths import get_checkpoint_pointer

METADATA_PATTERNS = ["*.json", "*.jinja", "*.txt", "*.model"]
WEIGHT_PATTERNS = ("model*.safetensors", "pytorch_model*.bin")


def list_weight_files(directory: Path) -> list[Path]:
    return next(filter(None, (sorted(directory.glob(pattern)) for pattern in WEIGHT_PATTERNS)), [])


def is_complete(directory: Path) -> bool:
    return bool(list_weight_files(directory)) and (directory / "config.json").is_file()


def get_snapshot(name: str, revision: str | None, local_files_only: bool) -> Path:
    """Return the snapshot with safetensors weights, or with PyTorch weights if it has none."""
    from huggingface_hub import snapshot_download

    for pattern in WEIGHT_PATTERNS:
        patterns = [*METADATA_PATTERNS, pattern]
        directory = Path(
            snapshot_download(
                name,
                revision=revision,
                allow_patterns=patterns,
                ignore_patterns="*/*",
                local_files_only=local_files_only,
            )
        )
        if is_complete(directory):
            break
    return directory


def register_checkpoint(reference: str, directory: Path) -> None:
    """Record where `reference` is. A saved model holds only the reference, which reveals no path."""
    file, content = get_checkpoint_pointer(reference), bytes(directory.resolve())
    if not file.is_file() or file.read_bytes() != content:  # another process may be reading it
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
