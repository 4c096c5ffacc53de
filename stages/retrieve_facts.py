"""Train a retriever on one dataset's training rows, and write the facts of each of its questions."""

from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from pipeline.data.facts import FACTS_TYPE
from pipeline.data.splits.folds import concat_folds, partition_by_fold
from pipeline.devices import select_device
from pipeline.errors import InputError
from pipeline.graph_answers.answerer import GraphAnswerer
from pipeline.graph_answers.embedder import ENCODER_ROLE
from pipeline.graph_answers.retrieval import retrieve_facts
from pipeline.graph_answers.storage import read_graph, save_answerer
from pipeline.graph_answers.training.fitting import GraphInputs, train_graph_answerer
from pipeline.graph_answers.training.grounding import FeatureReader
from pipeline.models.feature_caches import create_feature_caches, create_feature_reader
from pipeline.modules.backbones import BackboneLoader
from pipeline.modules.text_encoder import TextEncoder
from pipeline.modules.vision_encoder import VisionEncoder
from pipeline.paths import ARTIFACTS
from pipeline.training.phases import select_training_rows

from .orchestration.records.settings import RetrievalSettings
from .orchestration.runner.stage import Stage, print_statistics
from .shared.image_caches import open_image_caches
from .shared.images import read_located_images

SEED = 0  # one retriever serves every seed and the export


def run_stage(stage: Stage, dataset: str) -> None:
    settings, triples_file = stage.read_settings(RetrievalSettings), ARTIFACTS.get_triples(dataset)
    if not pl.scan_parquet(triples_file).select(pl.len()).collect().item():
        raise InputError(f"`{dataset}` has no triples to retrieve. Set knowledge.path in params.yaml.")
    boxes = pl.read_parquet(ARTIFACTS.get_boxes(dataset))
    inputs = GraphInputs(settings.retrieve_facts, read_graph(triples_file.parent), boxes)
    encoders = {
        "vision": VisionEncoder(settings.vision, BackboneLoader()).to(select_device(stage.runtime.device))
    }
    tables = {}
    with TemporaryDirectory() as directory:
        images = read_located_images("questions", dataset)
        caches = create_feature_caches(encoders, images, Path(directory), open_image_caches(dataset))
        read_features = create_feature_reader(encoders, caches)
        for fold, rows in partition_by_fold(pl.read_parquet(ARTIFACTS.get_split_rows(dataset))).items():
            backbones, train_rows = BackboneLoader(), select_training_rows(rows, includes_validation=False)
            encoder = TextEncoder(inputs.settings.text_encoder, backbones, ENCODER_ROLE)
            retriever = train_graph_answerer(inputs, train_rows, read_features, encoder, SEED)
            save_answerer(retriever, backbones, ARTIFACTS.get_retriever(dataset, fold))
            tables[fold] = build_fact_table(retriever, rows, read_features)
    table = concat_folds(tables)
    table.write_parquet(ARTIFACTS.get_facts(dataset))
    print_statistics({"questions": table.height, "with_facts": (table["facts"].list.len() > 0).sum()})


def build_fact_table(
    retriever: GraphAnswerer, rows: pl.DataFrame, read_features: FeatureReader
) -> pl.DataFrame:
    tables = []
    for (image,), group in rows.group_by("image", maintain_order=True):
        features = read_features([str(image)], None)
        facts = retrieve_facts(retriever, group["question"].to_list(), features, [0] * group.height)
        records = [[fact._asdict() for fact in question_facts] for question_facts in facts]
        tables.append(group.select("id", facts=pl.Series(records, dtype=FACTS_TYPE)))
    return pl.concat(tables).unique("id").sort("id")
