"""A small graph, and a dataset whose image features hold one fixed pattern for each entity."""

import zlib
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import torch

from pipeline.data.batching.collators import load_question_samples
from pipeline.graph_answers.answerer import Graph, GraphQuestion
from pipeline.graph_answers.config import GraphAnswerSettings
from pipeline.graph_answers.embedder import ENCODER_ROLE
from pipeline.graph_answers.storage import load_answerer, save_answerer
from pipeline.graph_answers.training.fitting import GraphInputs, train_graph_answerer
from pipeline.knowledge import Triple, TripleStore
from pipeline.models.base import Candidate
from pipeline.models.feature_caches import create_feature_reader
from pipeline.modules.backbones import BackboneLoader
from pipeline.modules.text_encoder import TextEncoder

GRID_SIZE, CHANNEL_COUNT = 4, 16  # those of the tiny ViT
LESIONS = {
    "Cyst": {"treatment": "drainage", "symptom": "swelling"},
    "Tumor": {"treatment": "surgery", "symptom": "weight loss"},
    "Abscess": {"treatment": "antibiotics", "symptom": "fever"},
    "Calcification": {"treatment": "observation", "symptom": "stiffness"},
}
HELD_OUT_TAIL = "antibiotics"
TRIPLES = [
    Triple(head, relation, tail, "facts.csv")
    for head, tails in (LESIONS | {"Gout": {"treatment": "colchicine", "symptom": "redness"}}).items()
    for relation, tail in tails.items()
]
BOX_SCHEMA = {"image": pl.String, "name": pl.String} | dict.fromkeys(
    ("left", "top", "right", "bottom"), pl.Float64
)
NO_BOXES = pl.DataFrame(schema=BOX_SCHEMA)


def get_triple(head, relation):
    return next(triple for triple in TRIPLES if triple[:2] == (head, relation))


def sample_noise(seed_text, *shape):
    return np.random.default_rng(zlib.crc32(seed_text.encode())).standard_normal(shape, dtype=np.float32)


class SyntheticCache:
    """An `ImageCache` for any key "NAME/CELL/ID": noise, with the pattern of NAME in patch CELL."""

    def __init__(self, grid_size=GRID_SIZE):
        self.patch_count = grid_size**2

    def read(self, keys, view_offset=None):
        features = np.stack([0.2 * sample_noise(key, 1 + self.patch_count, CHANNEL_COUNT) for key in keys])
        for tokens, key in zip(features, keys, strict=True):
            name, cell, _ = key.split("/")
            tokens[1 + int(cell) % self.patch_count] += 2 * sample_noise(name, CHANNEL_COUNT)
        return features

    def read_features(self, keys, view_offset=None):
        return torch.from_numpy(self.read(keys))


def create_rows(records):
    """Return question rows for `records` of (image, question, answer)."""
    rows = pl.DataFrame(records, schema=["image", "question", "answer"], orient="row")
    is_closed = pl.col("answer").is_in(["Yes", "No"])
    return rows.with_columns(
        id=pl.format("q{}", pl.row_index()),
        answers=pl.concat_list("answer"),
        answer_type=pl.when(is_closed).then(pl.lit("closed")).otherwise(pl.lit("open")),
    )


def create_split(split, cells=range(GRID_SIZE**2)):
    """Return rows for one image of each lesion in each of `cells`. No answer is `HELD_OUT_TAIL`."""
    records = []
    for name, tails in LESIONS.items():
        for cell in cells:
            answers = {
                "Which lesion is seen?": name,
                "What is the treatment of this lesion?": tails["treatment"],
                "What symptom does this lesion cause?": tails["symptom"],
                f"What is the symptom of the {name.lower()}?": tails["symptom"],
            }
            records += [(f"{name}/{cell}/{split}", *pair) for pair in answers.items()]
    return create_rows(records).filter(pl.col("answer") != HELD_OUT_TAIL)


def create_boxes(rows):
    """Return the box of the patch that holds the pattern, for each image of `rows`."""
    boxes = []
    for image in rows["image"].unique(maintain_order=True):
        name, cell, _ = image.split("/")
        top, left = divmod(int(cell), GRID_SIZE)
        boxes.append((image, name, *(value / GRID_SIZE for value in (left, top, left + 1, top + 1))))
    return pl.DataFrame(boxes, schema=BOX_SCHEMA, orient="row")


def create_graph_inputs(checkpoints, triples=TRIPLES, boxes=NO_BOXES, step_count=2):
    settings = GraphAnswerSettings(
        text_encoder={"checkpoint": str(checkpoints / "bert")},
        width=32,
        grounding_steps=step_count,
        reasoning_steps=step_count,
    )
    return GraphInputs(settings, Graph(TripleStore.from_triples(triples)), boxes)


def train_answerer(inputs, rows, grid_size=GRID_SIZE):
    encoder = TextEncoder(inputs.settings.text_encoder, BackboneLoader(), ENCODER_ROLE)
    return train_graph_answerer(inputs, rows, SyntheticCache(grid_size).read_features, encoder, seed=0)


def fit_graph_predictor(fitter, model, inputs, train_rows, validation_rows=None):
    """Train graph answering and then the postprocessing of `model`, as their two stages do."""
    caches, backbones = {"vision": SyntheticCache()}, BackboneLoader()
    encoder = TextEncoder(inputs.settings.text_encoder, backbones, ENCODER_ROLE)
    answerer = train_graph_answerer(
        inputs, train_rows, create_feature_reader(model.image_encoders, caches), encoder, seed=0
    )
    with TemporaryDirectory() as directory:
        save_answerer(answerer, backbones, Path(directory))
        answerer = load_answerer(Path(directory), inputs.graph, model.backbones, model.device)
    return fitter.fit_predictor(model, train_rows, caches, validation_rows, answerer)


def propose_answer(answerer, image, question, grid_size=GRID_SIZE):
    features = SyntheticCache(grid_size).read_features([image])
    return answerer(GraphQuestion(question, features[0], [Candidate("", 0)]))


def predict_answer(predictor, image, question, choices=(), runner_up_count=0):
    samples = load_question_samples({"vision": SyntheticCache()}, [image], [question])
    return predictor.predict(replace(samples, choices=[choices]), runner_up_count)[0]
