"""What made a saved model, and whether private data went into it. This module does not import torch."""

from pathlib import Path

from pydantic import BaseModel, ValidationError

from .errors import InputError
from .paths import CARD_FILE

ORIGIN_FILE = "origin.json"
PRIVATE_DATA_HEADING = "Trained on private data"


class ModelOrigin(BaseModel, frozen=True):
    """The content of origin.json.

    Attributes:
        private: Whether the network's weights or vocabulary derive from private data.
        device: The device that trained the network.
        feature_precision: The precision in which its cached `images` and `augmented_views` were encoded.
            It is empty if the network was trained on pixels.
        versions: Those of Python and of the libraries that trained it.
    """

    private: bool = True
    device: str | None = None
    feature_precision: dict[str, str] = {}
    versions: dict[str, str] = {}

    def write(self, directory: Path) -> None:
        (directory / ORIGIN_FILE).write_text(self.model_dump_json(indent=1) + "\n", encoding="utf-8")


def read_origin(directory: Path) -> ModelOrigin:
    """Read origin.json. Formats 1 and 2 have none, and are private unless their card shows otherwise."""
    if (file := directory / ORIGIN_FILE).is_file():
        try:
            return ModelOrigin.model_validate_json(file.read_bytes())
        except ValidationError as error:
            raise InputError(f"{file}: {error.errors()[0]['msg']}. Copy the file again.") from error
    card = (directory / CARD_FILE).read_bytes() if (directory / CARD_FILE).is_file() else b""
    # Those cards did not inherit the privacy of a starting point, which they call "trained elsewhere".
    may_be_private = PRIVATE_DATA_HEADING.encode() in card or b"trained elsewhere" in card
    return ModelOrigin(private=may_be_private or b"- Questions: " not in card)
