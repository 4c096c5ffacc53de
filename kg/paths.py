"""The paths of the caption graph's artifacts. `pipeline.paths` adds those of the other stages."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

ARTIFACTS_DIRECTORY = Path("artifacts")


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
