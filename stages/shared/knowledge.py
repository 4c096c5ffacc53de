"""The `knowledge` section of params.yaml."""

from pathlib import Path

from pydantic import BaseModel

from kg.path_types import ExpandedPath
from kg.triples.readers import TripleColumns, list_triple_files
from pipeline.errors import InputError


class KnowledgeConfig(BaseModel, extra="forbid", frozen=True):
    path: ExpandedPath  # a file of triples, or a directory of such files
    columns: TripleColumns | None = None  # detected by default
    relations: ExpandedPath | None = None  # a YAML file of example questions for the graph's own relations
    public: bool = False  # true allows git to track the files, and `dvc push` to upload derived models

    @property
    def private(self) -> bool:
        return not self.public


def list_knowledge_files(config: KnowledgeConfig) -> list[Path]:
    if config.relations and not config.relations.is_file():
        raise InputError(
            f"relations: {config.relations} is not a file. Name a YAML file of example questions."
        )
    return [*list_triple_files(config.path), *filter(None, [config.relations])]
