"""The paths of the caption graph's artifacts. `pipeline.paths` adds those of the other stages."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import platformdirs

ARTIFACTS_DIRECTORY = Path("artifacts")
CACHE_DIRECTORY_VARIABLE = "KGVQA_CACHE_DIR"


def get_user_cache_directory() -> Path:
    return Path(os.environ.get(CACHE_DIRECTORY_VARIABLE) or platformdirs.user_cache_dir("kgvqa")).expanduser()


@dataclass(frozen=True)
class GraphPaths:
    root: Path

    @property
    def checks(self) -> Path:
        return self.root / "checks"

    @property
    def terminology(self) -> Path:
        return self.root / "terminology"

    @property
    def links(self) -> Path:
        return self.root / "links"

    @property
    def links_table(self) -> Path:
        return self.links / "links.parquet"

    @property
    def graph(self) -> Path:
        return self.root / "graph"

    def get_graph_table(self, name: Literal["nodes", "edges", "relations", "captions"]) -> Path:
        return self.graph / f"{name}.parquet"

    @property
    def graph_stats(self) -> Path:
        return self.graph / "stats.json"

    @property
    def transe(self) -> Path:
        return self.root / "transe"

    @property
    def transe_embeddings(self) -> Path:
        return self.transe / "embeddings.safetensors"

    @property
    def transe_metrics(self) -> Path:
        return self.transe / "metrics.json"

    @property
    def concepts(self) -> Path:
        return self.root / "concepts"

    @property
    def concept_embeddings(self) -> Path:
        return self.concepts / "embeddings.safetensors"
