"""Stage one: align images, concepts and captions. With `start_from.stage_one`, copy that directory."""

import shutil
from collections.abc import Sequence
from typing import Any

import polars as pl
import torch
from safetensors.torch import load_file

from pipeline.data.images.deduplication import deduplicate_pairs
from pipeline.data.images.image_cache import ImageCache
from pipeline.json_io import read_json, write_json
from pipeline.models.concept_alignment.model import EmbeddedGraph
from pipeline.models.manifest import CONCEPTS_FILE
from pipeline.modules.backbone_config import get_checkpoint_location
from pipeline.origin import read_origin
from pipeline.paths import ARTIFACTS, NOTE_FILE
from pipeline.training.pretrain import CaptionDataset, pretrain_model

from .orchestration.records.settings import PretrainingSettings
from .orchestration.runner.stage import Stage
from .shared.cache_summary import read_cache_summary
from .shared.images import read_image_identities
from .shared.origin import describe_origin
from .shared.training_context import open_training_context


def run_stage(stage: Stage) -> None:
    settings, directory = stage.read_settings(PretrainingSettings), ARTIFACTS.stage_one
    if not (job := settings.job):
        assert settings.start_from
        shutil.copytree(get_checkpoint_location(settings.start_from), directory, dirs_exist_ok=True)
        read_origin(directory).write(directory)  # formats 1 and 2 have no such file
        (ARTIFACTS.get_curves("pretrain") / NOTE_FILE).write_text("Stage one is copied from `start_from`.\n")
        return
    dataset = read_caption_dataset(job.captions)
    with open_training_context(stage, job.training, ARTIFACTS.get_curves("pretrain")) as context:
        pretrain_model(job.model, job.vision, job.training, read_graph(), dataset, context, directory)
        if context.accelerator.is_main_process:
            write_json(directory / CONCEPTS_FILE, read_concepts())
            precision = read_cache_summary(ARTIFACTS.get_image_cache("captions", job.captions[0])).precision
            describe_origin(context.accelerator.device, precision, settings.private).write(directory)


def read_graph() -> EmbeddedGraph:
    edges = pl.read_parquet(ARTIFACTS.get_graph_table("edges"), columns=["head", "relation", "tail"])
    embeddings = load_file(ARTIFACTS.transe_embeddings) | load_file(ARTIFACTS.concept_embeddings)
    return EmbeddedGraph(edges=torch.tensor(edges.cast(pl.Int64).to_numpy()), **embeddings)


def read_concepts() -> list[dict[str, Any]]:
    """Return each node with its mentions in the captions, so that `kgvqa explain` needs no terminology."""
    links = pl.read_parquet(ARTIFACTS.links_table, columns=["concept", "mention"])
    mentions = links.group_by(id="concept").agg(mentions=pl.col("mention").str.to_lowercase().unique().sort())
    nodes = pl.read_parquet(ARTIFACTS.get_graph_table("nodes"), columns=["id", "name"])
    return nodes.join(mentions, on="id", how="left", maintain_order="left").to_dicts()


def read_caption_dataset(names: Sequence[str]) -> CaptionDataset:
    sources = {
        name: pl.read_parquet(ARTIFACTS.get_caption_pairs(name)).join(
            read_image_identities("captions", [name]), on="image"
        )
        for name in names
    }
    rows = deduplicate_pairs(sources, excluded_digests=read_json(ARTIFACTS.overlap))
    caption_nodes = pl.read_parquet(ARTIFACTS.get_graph_table("captions"))
    rows = rows.join(caption_nodes, on="key", how="left", maintain_order="left")
    caches = {name: ImageCache(ARTIFACTS.get_image_cache("captions", name)) for name in names}
    return CaptionDataset(rows.with_columns(pl.col("nodes").fill_null([])), caches)
