"""Contrastive tuning of the text encoder on paraphrased questions."""

import math

import polars as pl
import pytest
import torch

from pipeline.modules.backbone_config import BackboneConfig
from pipeline.modules.backbones import BackboneLoader
from pipeline.modules.text_encoder import TextEncoder
from pipeline.runtime import RuntimeConfig
from pipeline.training import paraphrases
from pipeline.training.hardware import create_accelerator
from pipeline.training.paraphrases import (
    TEMPERATURE,
    compute_paraphrase_loss,
    select_paraphrase_rows,
    train_on_paraphrases,
)

ROWS = pl.DataFrame(
    [
        ("a", "Is there a cyst?", "yes", "1", None),
        ("a", "Any fluid-filled sac?", "yes", "1", None),
        ("a", "Is there a mass?", "no", "2", "Can a tumour be seen?"),
        ("a", "Which organ?", "liver", None, None),
        ("b", "Is there a cyst?", "no", "1", "is there a cyst"),
        ("b", "Which organ?", "lung", None, None),
        ("b", "Which side?", "left", None, None),
    ],
    schema=["image", "question", "answer", "rewording", "question_frame"],
    orient="row",
)


@pytest.fixture
def create_encoder(checkpoints, monkeypatch):
    """Return a function that creates a text encoder, and tunes it on `train_rows` if they are given."""
    config = paraphrases.CONFIG.model_copy(update={"epochs": 20, "learning_rate": 0.01, "precision": "fp32"})
    monkeypatch.setattr(paraphrases, "CONFIG", config)

    def create_and_tune(train_rows=None):
        encoder = TextEncoder(BackboneConfig(checkpoint=str(checkpoints / "bert")), BackboneLoader())
        if train_rows is not None:
            accelerator = create_accelerator(config, RuntimeConfig(device="cpu"))
            train_on_paraphrases(encoder, train_rows, 0, accelerator)
        return encoder.eval()

    return create_and_tune


def assert_weights_equal(actual, expected):
    torch.testing.assert_close(actual.state_dict(), expected.state_dict(), rtol=0, atol=0)


def test_paraphrases_are_grouped_by_marker_or_frame_within_image():
    assert sorted(select_paraphrase_rows(ROWS).group_by("group").agg("question")["question"].to_list()) == [
        ["Is there a cyst?", "Any fluid-filled sac?"],
        ["Is there a mass?", "Can a tumour be seen?"],
        ["Which organ?"],
    ]


def test_negatives_have_different_text_and_answer():
    angles = torch.tensor([0.0, 0.2, 0.5, 0.1, 0.3])
    embeddings = torch.stack([angles.cos(), angles.sin()], dim=1)
    ids = torch.tensor([[0, 0, 0], [1, 0, 0], [2, 1, 1], [0, 2, 1], [3, 3, 0]])  # only 0 and 1 share a group

    def compute_info_nce(positive_angle, *negative_angles):
        odds = [math.exp(math.cos(angle) / TEMPERATURE) for angle in (positive_angle, *negative_angles)]
        return -math.log(odds[0] / sum(odds))

    expected = (compute_info_nce(0.2, 0.5) + compute_info_nce(0.2, 0.3, 0.1)) / 2
    assert compute_paraphrase_loss(embeddings, ids).item() == pytest.approx(expected, rel=1e-4)
    assert compute_paraphrase_loss(embeddings[2:], ids[2:]) == 0


def test_tuning_makes_paraphrases_nearest_neighbors(create_encoder):
    def find_nearest_neighbors(encoder):
        questions = [*ROWS["question"][:3], ROWS["question_frame"][2]]
        embeddings = encoder.embed_sentences(encoder.create_collator()(questions))
        return (embeddings @ embeddings.T).fill_diagonal_(-1).argmax(1).tolist()

    assert find_nearest_neighbors(create_encoder()) != [1, 0, 3, 2]
    assert find_nearest_neighbors(create_encoder(ROWS)) == [1, 0, 3, 2]


def test_tuning_is_deterministic_and_leaves_parameters_trainable(create_encoder):
    encoder = create_encoder(ROWS)
    assert_weights_equal(encoder, create_encoder(ROWS))
    assert all(parameter.requires_grad and parameter.grad is None for parameter in encoder.parameters())


def test_rows_without_paraphrases_do_not_change_weights(create_encoder):
    assert_weights_equal(create_encoder(ROWS.filter(image="b")), create_encoder())
