"""The execution context of a stage: its settings, its outputs, and detection of concurrent input changes."""

import shutil
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from pipeline.errors import InputError
from pipeline.json_io import read_json, write_json
from pipeline.paths import ARTIFACTS, PARAMS_FILE, STATE_DIRECTORY
from pipeline.runtime import RuntimeConfig

from .code_fingerprint import CodeFingerprinter
from .declaration import get_stage_id, read_declaration, read_yaml
from .digests import hash_files, hash_value


class Stage:
    """A running stage. `settings` is read from its record, a DVC dependency that `check` writes.

    `settings` is None if the stage is skipped.
    """

    def __init__(self, name: str, arguments: Sequence[str]) -> None:
        self.name, self.id = name, get_stage_id(name, *arguments)
        self.declaration = read_declaration(name, arguments)
        if not (record_file := ARTIFACTS.get_stage_record(self.id)).is_file():
            raise InputError(f"{record_file} is missing. Run `dvc repro` without -s.")
        self.record = read_json(record_file)
        self.settings: Any = self.record["settings"]
        self.input_digests = {str(path): hash_files([path]) for path in self.declaration.dependencies}
        self.undeclared_inputs: list[tuple[list[Path], str]] = []
        if self.has_stale_code():
            raise InputError(f"The code of {self.id} has changed since `check` ran. Run `dvc repro` again.")
        for output in self.declaration.outputs:
            (output.parent if output.suffix else output).mkdir(parents=True, exist_ok=True)
        # DVC deletes outputs before a rerun, so checkpoints are stored outside them, keyed by the inputs.
        inputs_digest = hash_value(self.input_digests)[:16]
        self.checkpoint_directory = STATE_DIRECTORY / "resume" / self.id.replace("/", "-") / inputs_digest

    @cached_property
    def runtime(self) -> RuntimeConfig:
        return RuntimeConfig(**read_yaml(PARAMS_FILE).get("runtime") or {})

    def has_stale_code(self) -> bool:
        if self.settings is None:
            return False
        return (
            CodeFingerprinter().compute_fingerprint(self.name, self.record["models"]) != self.record["code"]
        )

    def load_source_config[Config](
        self, config_class: Callable[..., Config], list_files: Callable[[Config], list[Path]]
    ) -> Config:
        """Return the config of the stage's raw data, whose files `finish` then verifies."""
        config = config_class(**self.settings["source"])
        self.undeclared_inputs.append((list_files(config), self.settings["digest"]))
        return config

    def guard_input(self, path: Path, expected_digest: str) -> None:
        """Verify the digest of `path`, which dvc.yaml does not list directly, now and again in `finish`."""
        if hash_files([path]) != expected_digest:
            raise InputError(f"{path} has changed since its digest was recorded. Run `dvc repro` without -s.")
        self.undeclared_inputs.append(([path], expected_digest))

    def write_placeholders(self) -> None:
        """Create the output files of a skipped stage, which DVC requires, with the record's `note`."""
        skip_reason = self.record["note"]
        for output in self.declaration.outputs:
            if output.suffix == ".json":
                write_json(output, {"note": skip_reason} if skip_reason else {})
            elif output.suffix:
                output.write_text(f"{skip_reason}\n" if output.suffix == ".md" else "", encoding="utf-8")

    def finish(self) -> None:
        """Raise InputError if an input changed: DVC would cache this result under the new input's hash."""
        changed_inputs = [
            name for name, digest in self.input_digests.items() if hash_files([Path(name)]) != digest
        ]
        changed_inputs += [
            str(files[0]) for files, digest in self.undeclared_inputs if hash_files(files) != digest
        ]
        if self.has_stale_code():
            changed_inputs.append("The code")
        if changed_inputs:
            raise InputError(
                f"{', '.join(changed_inputs)} changed while {self.id} ran, so its result is discarded. Run "
                "`dvc repro` again. To edit during a long run, run it from a second clone."
            )
        shutil.rmtree(self.checkpoint_directory.parent, ignore_errors=True)


def print_statistics(statistics: dict[str, Any]) -> None:
    print(", ".join(f"{name.replace('_', ' ')}: {value}" for name, value in statistics.items()))
