"""Train graph answering for one run, on the frozen image features of each of its networks."""

import polars as pl

from pipeline.graph_answers.embedder import ENCODER_ROLE
from pipeline.graph_answers.storage import read_graph, save_answerer
from pipeline.graph_answers.training.fitting import GraphInputs, train_graph_answerer
from pipeline.models.feature_caches import create_feature_reader
from pipeline.modules.backbones import BackboneLoader
from pipeline.modules.text_encoder import TextEncoder
from pipeline.paths import ARTIFACTS, NOTE_FILE, get_run_name

from .orchestration.records.settings import GraphAnswerTrainingSettings
from .orchestration.runner.stage import Stage
from .shared.networks import iter_networks

NO_TRIPLES_MESSAGE = (
    "Graph answering is skipped: there are no triples. Set knowledge.path in params.yaml to a file of "
    "(head, relation, tail) rows."
)


def run_stage(stage: Stage, model: str, dataset: str, seed: str) -> None:
    settings = stage.read_settings(GraphAnswerTrainingSettings).graph_answers
    run_name = get_run_name(model, dataset, seed)
    triples_file = ARTIFACTS.get_triples(dataset)
    if not (triple_count := pl.scan_parquet(triples_file).select(pl.len()).collect().item()):
        print(NO_TRIPLES_MESSAGE)
        (ARTIFACTS.get_graph_answers(run_name) / NOTE_FILE).write_text(f"{NO_TRIPLES_MESSAGE}\n")
        return
    print(f"Training graph answering on {triple_count:,} triples")
    inputs = GraphInputs(
        settings, read_graph(triples_file.parent), pl.read_parquet(ARTIFACTS.get_boxes(dataset))
    )
    for network in iter_networks(stage, model, dataset, seed):
        backbones = BackboneLoader()
        read_features = create_feature_reader(network.model.image_encoders, network.caches)
        encoder = TextEncoder(settings.text_encoder, backbones, ENCODER_ROLE)
        answerer = train_graph_answerer(inputs, network.train_rows, read_features, encoder, int(seed))
        save_answerer(
            answerer, backbones, ARTIFACTS.get_graph_answers(run_name, network.fold) / network.phase
        )
