"""Configure the terminology's format and input files."""

from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, Field, model_validator

from ..errors import InputError
from ..path_types import ExpandedPath

REQUIRED_RRF_FILES = ("MRCONSO.RRF", "MRREL.RRF", "MRSTY.RRF")
OPTIONAL_RRF_FILES = ("MRDEF.RRF",)


class TerminologyConfig(BaseModel, extra="forbid", frozen=True):
    format: Literal["umls", "obo"]
    path: ExpandedPath
    vocabularies: list[str] | None = Field(default=None, min_length=1)
    """UMLS sources (SAB) to keep, such as SNOMEDCT_US. None keeps all sources."""

    @model_validator(mode="after")
    def _validate_vocabularies(self) -> Self:
        if self.format == "obo" and self.vocabularies:
            raise ValueError(
                "vocabularies applies to UMLS only: for OBO, put the files to read in one directory"
            )
        return self


def list_terminology_files(config: TerminologyConfig) -> list[Path]:
    """List the files that `read_terminology` reads.

    Raises:
        InputError: If `config.path` does not exist or lacks a required file.
    """
    if not config.path.exists():
        raise InputError(f"{config.path} does not exist. Set terminology.path to your UMLS or OBO directory.")
    return _list_rrf_files(config.path) if config.format == "umls" else _list_obo_files(config.path)


def _list_rrf_files(path: Path) -> list[Path]:
    directory = path / "META" if (path / "META").is_dir() else path
    if missing_names := [name for name in REQUIRED_RRF_FILES if not (directory / name).is_file()]:
        raise InputError(
            f"{directory} has no {', '.join(missing_names)}. Extract the UMLS Metathesaurus Full Subset, or "
            "install the full release with MetamorphoSys, and set terminology.path to its META directory. "
            "For .obo files, set terminology.format to obo."
        )
    files = (directory / name for name in REQUIRED_RRF_FILES + OPTIONAL_RRF_FILES)
    return [file for file in files if file.is_file()]


def _list_obo_files(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    if files := sorted(path.glob("[!.]*.obo")):
        return files
    raise InputError(
        f"{path} has no .obo file. Set terminology.path to an ontology or to a directory of ontologies. "
        "For RRF files, set terminology.format to umls."
    )
