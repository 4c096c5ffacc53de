"""A stage's record: the file through which the stage depends on its settings, code and raw inputs."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from pipeline.json_io import read_json
from pipeline.paths import STATE_DIRECTORY

# Each checkpoint's directory, by its fingerprint. It is no dependency, so moving one reruns nothing.
LOCATIONS_FILE = STATE_DIRECTORY / "checkpoint_locations.json"


@dataclass(frozen=True)
class StageRecord:
    """The content of a file under artifacts/checks/.

    Attributes:
        settings: The JSON form of the stage's class in records/settings.py, or None if the stage is skipped.
        checkpoints: The Hub revision or the digest of each checkpoint that `settings` refers to.
        models: The model packages that the stage loads.
        code: The fingerprint of the stage's code.
        note: Why the stage is skipped.
    """

    settings: dict[str, Any] | None = None
    checkpoints: dict[str, str] = field(default_factory=dict)
    models: list[str] = field(default_factory=list)
    code: str = ""
    note: str = ""

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls(**read_json(path))

    @property
    def source_settings(self) -> dict[str, Any] | None:
        """The JSON form of `SourceSettings`, if the stage reads raw data."""
        settings = self.settings or {}
        return settings if "source" in settings else settings.get("files")

    def to_json(self) -> str:
        """Return the file's content, which does not depend on the order of keys in the user's settings."""
        return json.dumps(asdict(self), indent=1, sort_keys=True) + "\n"

    def write(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(self.to_json())
