"""Train the entity grounder, from boxes and from the names in questions and answers. I images, V concepts."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import batched

import numpy as np
import polars as pl
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...data.answers import normalize_answer
from ...training.config import TrainingConfig
from ...training.optimizer import run_steps
from ..answerer import GraphAnswerer
from ..grounder import pool_logits
from ..text import list_stems, split_phrases

# Set for SLAKE and MiniLM, on validation questions only.
CONFIG = TrainingConfig(steps=1, batch_size=16, learning_rate=2e-3, weight_decay=0.1, clip=5)
HEAD_CONFIG = TrainingConfig(steps=1, batch_size=256, learning_rate=3e-3, weight_decay=0.1, clip=5)
HEAD_DROPOUT = 0.3  # without it, the head loses precision on unseen images
AUGMENTED_FRACTION = 0.3
BOX_LOSS_WEIGHT = 2
MAX_SCALER_IMAGES = 256

# Maps image keys and an optional view offset to encoder features (I, P, C), on the training device.
FeatureReader = Callable[[Sequence[str], int | None], Tensor]


def find_named_concepts(concepts: Sequence[str], texts: Iterable[str]) -> dict[str, list[int]]:
    """Return the indices of the concepts whose names occur in each of `texts`, including nested names."""
    names = [f" {' '.join(list_stems(concept))} " for concept in concepts]
    stemmed_texts = {text: f" {' '.join(list_stems(text))} " for text in set(texts)}
    return {
        text: [index for index, name in enumerate(names) if name in stems]
        for text, stems in stemmed_texts.items()
    }


def create_presence_labels(
    concepts: Sequence[str], images: list[str], rows: pl.DataFrame, boxes: pl.DataFrame
) -> Tensor:
    """Return multi-hot labels (I, V), from box labels, answers, and questions not answered "no"."""
    image_to_row, labels = (
        {image: row for row, image in enumerate(images)},
        torch.zeros(len(images), len(concepts)),
    )
    texts = boxes.select("image", "name").rows()
    for image, question, answer in rows.select("image", "question", "answer").iter_rows():
        texts += [(image, phrase) for phrase in split_phrases(answer)]
        texts += [(image, question)] * (normalize_answer(answer) != "no")
    columns = find_named_concepts(concepts, (text for _, text in texts))
    for image, text in texts:
        labels[image_to_row[image], columns[text]] = 1
    return labels


def train_grounder(
    answerer: GraphAnswerer,
    rows: pl.DataFrame,
    boxes: pl.DataFrame,
    read_features: FeatureReader,
    rng: np.random.Generator,
) -> None:
    """Minimize the binary cross-entropy of presence, plus the cross-entropy of each map against its boxes."""
    grounder, concepts, images = (
        answerer.grounder,
        answerer.state.concepts,
        rows["image"].unique().sort().to_list(),
    )
    labels = create_presence_labels(concepts, images, rows, boxes).to(answerer.device)
    box_concepts, centers = find_named_concepts(concepts, boxes["name"]), grounder.get_cell_centers()
    boxes_by_image: dict[str, list[tuple[int, list[float]]]] = defaultdict(list)
    for image, name, *box in boxes.select("image", "name", "left", "top", "right", "bottom").iter_rows():
        boxes_by_image[image] += [(column, box) for column in box_concepts[name]]
    grounder.image_tokens.fit_scaler(read_features(images[:: 1 + len(images) // MAX_SCALER_IMAGES], None))

    def compute_loss() -> Tensor:
        indices = rng.choice(len(images), min(len(images), CONFIG.batch_size), replace=False).tolist()
        keys = [images[index] for index in indices]
        # An augmented view moves the boxes, so it trains only presence.
        is_augmented = rng.random() < AUGMENTED_FRACTION
        features = read_features(keys, int(rng.integers(1 << 30)) if is_augmented else None)
        presence_logits, location_logits = grounder(features, answerer.concept_embeddings)
        loss = F.binary_cross_entropy_with_logits(presence_logits, labels[indices], reduction="sum")
        batch_boxes = [
            (row, *concept_box) for row, key in enumerate(keys) for concept_box in boxes_by_image[key]
        ]
        if batch_boxes and not is_augmented:
            batch_rows, columns, corners = zip(*batch_boxes, strict=True)
            targets = create_box_targets(
                torch.tensor(corners, device=answerer.device), centers, grounder.map_size
            )
            loss = loss + BOX_LOSS_WEIGHT * F.cross_entropy(
                location_logits[batch_rows, columns], targets, reduction="sum"
            )
        return loss / len(keys)

    run_steps(grounder, CONFIG, answerer.state.settings.grounding_steps, compute_loss)
    train_presence_head(answerer, images, labels, read_features, rng)


def train_presence_head(
    answerer: GraphAnswerer,
    images: Sequence[str],
    labels: Tensor,
    read_features: FeatureReader,
    rng: np.random.Generator,
) -> None:
    """Continue training only the presence head, on cached inputs. Joint training underfits rare concepts."""
    grounder, names = answerer.grounder, answerer.concept_embeddings
    with torch.no_grad():
        outputs = (
            grounder.encode_images(read_features(keys, None), names)
            for keys in batched(images, CONFIG.batch_size, strict=False)
        )
        chunks = [(features, pool_logits(location_logits)) for features, location_logits in outputs]
    pooled_features, pooled_logits = map(torch.cat, zip(*chunks, strict=True))

    def compute_loss() -> Tensor:
        indices = torch.from_numpy(rng.permutation(len(images))[: HEAD_CONFIG.batch_size]).to(answerer.device)
        features = F.dropout(pooled_features[indices], HEAD_DROPOUT)
        logits = grounder.score_presence(features, pooled_logits[indices], names)
        return F.binary_cross_entropy_with_logits(logits, labels[indices], reduction="sum") / len(indices)

    head = nn.ModuleList([grounder.project_image, grounder.image_queries])
    run_steps(head, HEAD_CONFIG, answerer.state.settings.grounding_steps, compute_loss)


def create_box_targets(boxes: Tensor, cell_centers: Tensor, map_size: int) -> Tensor:
    """Return a Gaussian distribution over the cells for each of `boxes` (N, 4), at least half a cell wide."""
    centers, sizes = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]
    distances = (cell_centers - centers[:, None]) / (sizes[:, None] / 5).clamp(min=0.5 / map_size)
    return (-distances.square().sum(2) / 2).softmax(1)


@torch.no_grad()
def ground_images(answerer: GraphAnswerer, images: Sequence[str], read_features: FeatureReader) -> Tensor:
    """Return the concept summary of each entry of `images`, encoding each distinct image once."""
    key_to_row = {key: row for row, key in enumerate(dict.fromkeys(images))}
    chunks = (
        answerer.ground_concepts(read_features(keys, None))
        for keys in batched(key_to_row, CONFIG.batch_size, strict=False)
    )
    return torch.cat(list(chunks))[[key_to_row[key] for key in images]]
