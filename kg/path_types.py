"""Define the config field types that expand a leading `~` to the home directory."""

from os.path import expanduser
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

# Unlike `Path.expanduser`, this function keeps an unknown `~user` instead of raising RuntimeError.
ExpandedPath = Annotated[Path, AfterValidator(lambda path: Path(expanduser(path)))]  # noqa: PTH111
ModelNameOrPath = Annotated[str, AfterValidator(lambda name: expanduser(name))]  # noqa: PTH111
