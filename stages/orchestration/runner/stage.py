"""The execution context of a stage: its settings, its outputs, and detection of concurrent input changes."""

import shutil
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from pipeline.errors import InputError
from pipeline.json_io import read_json, write_json
from pipeline.modules.backbone_config import LOCAL_PREFIX, PINNED_DIRECTORIES
from pipeline.paths import ARTIFACTS, NOTE_FILE, PARAMS_FILE, STATE_DIRECTORY
from pipeline.runtime import RuntimeConfig

from .code_fingerprint import CodeFingerprinter
from .declaration import get_stage_id, read_declaration, read_yaml
from .digests import hash_directory, hash_files, hash_value
from .record import LOCATIONS_FILE, StageRecord


class Stage:
    """A running stage. Its settings come from its record, a DVC dependency that `check` writes."""

    def __init__(self, name: str, arguments: Sequence[str]) -> None:
        self.name, self.id = name, get_stage_id(name, *arguments)
        self.declaration = read_declaration(name, arguments)
        if not (record_file := ARTIFACTS.get_stage_record(self.id)).is_file():
            raise InputError(f"{record_file} is missing. Run `dvc repro` without -s.")
        self.record = StageRecord.read(record_file)
        self.is_skipped = self.record.settings is None
        self.input_digests = {str(path): hash_files([path]) for path in self.declaration.dependencies}
        # For each guarded input, a function that computes its digest, and the expected result.
        self.guards: dict[str, tuple[Callable[[], object], object]] = {
            path: (partial(hash_files, [Path(path)]), digest) for path, digest in self.input_digests.items()
        }
        if not self.is_skipped:
            self.guard_input(f"The code of {self.id}", self._compute_code_fingerprint, self.record.code)
            self._pin_checkpoints()
        for output in self.declaration.outputs:
            (output.parent if output.suffix else output).mkdir(parents=True, exist_ok=True)
        # DVC deletes outputs before a rerun, so checkpoints are stored outside them, keyed by the inputs.
        inputs_digest = hash_value(self.input_digests)[:16]
        self.checkpoint_directory = STATE_DIRECTORY / "resume" / self.id.replace("/", "-") / inputs_digest

    @cached_property
    def runtime(self) -> RuntimeConfig:
        return RuntimeConfig(**read_yaml(PARAMS_FILE).get("runtime") or {})

    def read_settings[Settings: BaseModel](self, settings_class: type[Settings]) -> Settings:
        return settings_class.model_validate(self.record.settings)

    def read_source[Config: BaseModel](
        self, config_class: type[Config], list_files: Callable[[Config], list[Path]]
    ) -> Config:
        """Return the config of the stage's raw data, whose files `finish` then verifies."""
        from ..records.settings import SourceSettings  # slow to import, and a skipped stage does not need it

        settings: Any = self.read_settings(SourceSettings[config_class])  # type: ignore[valid-type]
        self.guard_files(list_files(settings.source), settings.digest)
        return settings.source

    def guard_files(self, files: list[Path], expected_digest: str | None) -> None:
        """Make `finish` verify the digest of `files`, which dvc.yaml does not list."""
        if files:
            self.guards[str(files[0])] = partial(hash_files, files), expected_digest

    def guard_input(self, name: str, compute_digest: Callable[[], object], expected_digest: object) -> None:
        """Verify an input that dvc.yaml does not list, now and again in `finish`."""
        if compute_digest() != expected_digest:
            raise InputError(f"{name} has changed since it was recorded. Run `dvc repro` without -s.")
        self.guards[name] = compute_digest, expected_digest

    def write_skip_note(self) -> None:
        """Write the reason for the skip to each output, since DVC requires it to exist and have content."""
        for output in self.declaration.outputs:
            if output.suffix:
                write_json(output, {"note": self.record.note})
            else:
                (output / NOTE_FILE).write_text(f"{self.record.note}\n", encoding="utf-8")

    def finish(self) -> None:
        """Raise InputError if an input changed: DVC would cache this result under the new input's hash."""
        if names := [name for name, (compute, expected) in self.guards.items() if compute() != expected]:
            raise InputError(
                f"{', '.join(names)} changed while {self.id} ran, so its result is discarded. Run "
                "`dvc repro` again. To edit during a long run, run it from a second clone."
            )
        shutil.rmtree(self.checkpoint_directory.parent, ignore_errors=True)

    def _compute_code_fingerprint(self) -> str:
        return CodeFingerprinter().compute_fingerprint(self.name, self.record.models)

    def _pin_checkpoints(self) -> None:
        """Make each checkpoint load from the directory that `check` fingerprinted."""
        locations = read_json(LOCATIONS_FILE) if LOCATIONS_FILE.is_file() else {}
        for reference, fingerprint in self.record.checkpoints.items():
            if fingerprint not in locations:
                raise InputError(f"`check` has not located {reference}. Run `dvc repro` without -s.")
            PINNED_DIRECTORIES[reference] = directory = locations[fingerprint]
            if reference.startswith(LOCAL_PREFIX):
                self.guard_input(directory, partial(hash_directory, Path(directory)), fingerprint)


def print_statistics(statistics: dict[str, Any]) -> None:
    print(", ".join(f"{name.replace('_', ' ')}: {value}" for name, value in statistics.items()))
