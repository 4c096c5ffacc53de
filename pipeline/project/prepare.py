"""Handle two errors that abort DVC before its first stage. `make repro` runs this module."""

import fcntl
import json
import sys
from contextlib import ExitStack
from pathlib import Path

from ..errors import InputError
from ..paths import PARAMS_FILE
from .settings import read_params

RWLOCK_FILE = Path(".dvc/tmp/rwlock")


def remove_corrupt_rwlock(project_directory: Path) -> None:
    """Delete DVC's rwlock file if it is not valid JSON, as after a write to a full disk."""
    rwlock_file = project_directory / RWLOCK_FILE
    if not rwlock_file.is_file():
        return
    with ExitStack() as stack:
        # A running DVC truncates and rewrites the file while it holds this lock.
        if (guard_file := rwlock_file.with_suffix(".lock")).is_file():
            fcntl.flock(stack.enter_context(guard_file.open("r+b")), fcntl.LOCK_EX)
        try:
            json.loads(rwlock_file.read_bytes())
        except ValueError:
            rwlock_file.unlink()
            print(f"Removed {rwlock_file}, which was corrupt.")


def main() -> None:
    try:
        read_params(PARAMS_FILE)
        remove_corrupt_rwlock(Path())
    except (InputError, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
