"""Generate random graphs, images and texts, with the sizes of the papers' data."""

from io import BytesIO
from pathlib import Path

import numpy as np
import polars as pl
import torch
from PIL import Image

from pipeline.data.images.image_cache import write_image_cache
from pipeline.data.images.image_index import build_image_index, create_embedded_reference
from pipeline.json_io import write_json
from pipeline.models.concept_alignment.model import EmbeddedGraph
from pipeline.reporting.published import PAPER_GRAPH_STATS
from pipeline.training.finetune import QuestionDataset
from pipeline.training.pretrain import CaptionDataset

from .random_checkpoints import SPECIAL_TOKENS, WORD_COUNT

# The median and the log-normal sigma of each length in tokens, as in ROCO and SLAKE.
CAPTION_TOKENS, QUESTION_TOKENS, OPEN_ANSWER_TOKENS = (27, 0.7), (9, 0.3), (2, 0.6)
CONCEPTS_PER_TOKEN = 0.2
OPEN_FRACTION = 0.6
OPEN_ANSWER_COUNT = 220
ORGAN_NODE_COUNT = 400
VALIDATION_QUESTION_COUNT = 16


def generate_zipf_graph(scale: float = 1.0) -> EmbeddedGraph:
    """Return a graph of `scale` times the paper's size, whose triples have Zipf-distributed heads."""
    generator = torch.Generator().manual_seed(0)
    node_count = round(scale * PAPER_GRAPH_STATS["nodes"])
    # The other half of the edges and relations are inverses.
    triple_count = round(scale * PAPER_GRAPH_STATS["edges"]) // 2
    relation_count = PAPER_GRAPH_STATS["relations"] // 2
    weights = torch.arange(1.0, node_count + 1) ** -0.8
    heads = torch.multinomial(weights, triple_count, replacement=True, generator=generator)
    tails = (heads + torch.randint(1, node_count, (triple_count,), generator=generator)) % node_count
    relations = torch.randint(relation_count, (triple_count,), generator=generator)
    triples = torch.stack([heads, relations, tails], 1)
    inverse_triples = torch.stack([tails, relations + relation_count, heads], 1)
    shapes = (node_count, 256), (2 * relation_count, 256), (node_count, 768), (node_count, 768)
    embeddings = (torch.randn(shape, generator=generator) for shape in shapes)
    return EmbeddedGraph(torch.cat([triples, inverse_triples]), *embeddings)


def generate_datasets(
    directory: Path, image_count: int, image_size: int, node_count: int
) -> tuple[CaptionDataset, QuestionDataset]:
    """Return 8 captions and 8 questions per image. Write an organ graph to `directory`/graph.json."""
    rng = np.random.default_rng(0)
    images = build_image_index(create_embedded_reference(_generate_jpeg(rng)) for _ in range(image_count))
    cache = write_image_cache(directory / "pixels", images, image_size, None)
    rows = pl.concat([images.select("image", "digest")] * 8)

    captions = _generate_texts(rng, rows.height, *CAPTION_TOKENS)
    concept_counts = [rng.poisson(CONCEPTS_PER_TOKEN * len(caption.split())) for caption in captions]
    pairs = rows.with_columns(
        source=pl.lit("random"),
        caption=pl.Series(captions),
        nodes=pl.Series(
            [
                rng.choice(node_count, concept_count, replace=False).tolist()
                for concept_count in concept_counts
            ]
        ),
    )

    is_open = rng.random(rows.height) < OPEN_FRACTION
    open_answers = rng.choice(_generate_texts(rng, OPEN_ANSWER_COUNT, *OPEN_ANSWER_TOKENS), rows.height)
    questions = rows.with_row_index("id").with_columns(
        question=pl.Series(_generate_texts(rng, rows.height, *QUESTION_TOKENS)),
        answer=pl.Series(np.where(is_open, open_answers, rng.choice(["w3", "w4"], rows.height))),
        answer_type=pl.Series(np.where(is_open, "open", "closed")),
        content_type=pl.Series(rng.choice(["organ", "position", "modality"], rows.height)),
        part=pl.when(pl.col("id") < VALIDATION_QUESTION_COUNT)
        .then(pl.lit("validation"))
        .otherwise(pl.lit("train")),
    )

    edges = rng.integers(ORGAN_NODE_COUNT, size=(3 * ORGAN_NODE_COUNT, 2)).tolist()
    names = _generate_texts(rng, ORGAN_NODE_COUNT, *OPEN_ANSWER_TOKENS)
    write_json(directory / "graph.json", {"nodes": names, "edges": edges})
    return CaptionDataset(pairs, {"random": cache}), QuestionDataset(questions, images, {"vision": cache})


def _generate_texts(rng: np.random.Generator, text_count: int, median: float, sigma: float) -> list[str]:
    lengths = np.maximum(1, rng.lognormal(np.log(median), sigma, text_count).round().astype(int))
    word_ids = (rng.integers(len(SPECIAL_TOKENS), WORD_COUNT, length) for length in lengths)
    return [" ".join(f"w{index}" for index in ids) for ids in word_ids]


def _generate_jpeg(rng: np.random.Generator) -> bytes:
    buffer = BytesIO()
    Image.fromarray(rng.integers(256, size=(16, 16), dtype=np.uint8)).resize((256, 256)).save(buffer, "JPEG")
    return buffer.getvalue()
