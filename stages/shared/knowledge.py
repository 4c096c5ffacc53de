"""The `knowledge` section of params.yaml."""

from pathlib import Path

from pydantic import BaseModel

from kg.path_types import ExpandedPath
from pipeline.data.triples import list_triple_files


class KnowledgeConfig(BaseModel, extra="forbid", frozen=True):
    path: ExpandedPath  # a file of triples, or a directory of such files
    public: bool = False  # true allows git to track the files, and `dvc push` to upload derived models

    @property
    def private(self) -> bool:
        return not self.public


def list_knowledge_files(config: KnowledgeConfig) -> list[Path]:
    return list_triple_files(config.path)
