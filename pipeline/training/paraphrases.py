"""Contrastive tuning of the text encoder on training paraphrases (`rewordings`, an extension to the papers).

A general sentence encoder embeds "Is there free air?" closer to "Is there free fluid?" than to
"Is a pneumoperitoneum present?". B questions, C channels.
"""

import logging

import polars as pl
import torch
from accelerate import Accelerator
from torch import Tensor

from ..data.answers import normalize_answer
from ..modules.text_encoder import TextEncoder
from .config import TrainingConfig
from .hardware import select_attention_kernel
from .optimizer import create_optimizer, create_scheduler
from .sampler import GroupedBatchSampler

logger = logging.getLogger(__name__)

# Tuned on the validation set.
CONFIG = TrainingConfig(epochs=3, batch_size=64, learning_rate=1e-4, decay="linear")
TEMPERATURE = 0.1


def train_on_paraphrases(
    encoder: TextEncoder, train_rows: pl.DataFrame, seed: int, accelerator: Accelerator
) -> None:
    """Tune `encoder` in place, identically on every process. Do nothing if there are no paraphrases."""
    rows = select_paraphrase_rows(train_rows)
    if rows.is_empty():
        return
    logger.info("Tuning the text encoder on the paraphrases among %d questions", rows.height)
    sampler = GroupedBatchSampler(rows["image"].to_numpy(), CONFIG.batch_size, seed, CONFIG.batch_size)
    total_steps, device = CONFIG.get_total_steps(rows.height), accelerator.device
    token_embeddings = encoder.eval().to(device).network.get_input_embeddings().requires_grad_(False)
    collator, optimizer = encoder.create_collator(), create_optimizer(encoder, CONFIG)
    scheduler = create_scheduler(optimizer, CONFIG, total_steps)
    for step in range(total_steps):
        batch = rows[sampler.get_indices(step)]
        with accelerator.autocast(), select_attention_kernel(accelerator):
            embeddings = encoder.embed_sentences(collator(batch["question"].to_list()).to(device))
        ids = torch.tensor(batch.select("text", "group", "answer").rows(), device=device)
        compute_paraphrase_loss(embeddings.float(), ids).backward()
        torch.nn.utils.clip_grad_norm_(encoder.parameters(), CONFIG.clip)
        optimizer.step()
        scheduler.step()
        optimizer.zero_grad()
    token_embeddings.requires_grad_(True)
    encoder.cpu()


def select_paraphrase_rows(train_rows: pl.DataFrame) -> pl.DataFrame:
    """Return the distinct questions of each image that has a paraphrase, with integer ids.

    `text` identifies the normalized question, and `group` the set of its paraphrases.
    """
    normalized_question = pl.col("question").map_elements(normalize_answer, pl.String)
    rows = train_rows.with_columns(group=pl.struct("image", pl.coalesce("rewording", normalized_question)))
    templated_rows = rows.drop_nulls("question_frame").with_columns(question="question_frame")
    rows = pl.concat([rows, templated_rows]).with_columns(text=normalized_question)
    rows = rows.unique(["image", "text"], keep="first", maintain_order=True)
    rows = rows.with_columns(pl.col("group").rank("dense"))
    rows = rows.filter(pl.col("group").is_duplicated().any().over("image"))
    return rows.select("question", "group", pl.col("image", "text", "answer").rank("dense"))


def compute_paraphrase_loss(embeddings: Tensor, ids: Tensor) -> Tensor:
    """Compute a multi-positive InfoNCE loss of `embeddings` (B, C). `ids` is (B, 3): text, group, answer."""
    same_text, same_group, same_answer = (ids[:, None] == ids).unbind(2)
    positives = same_group & ~same_text
    # Questions with the same answer may be unmarked paraphrases, so they are not negatives.
    negatives = ~(same_text | same_group | same_answer)
    is_anchor = positives.any(1)
    odds = (embeddings[is_anchor] @ embeddings.T / TEMPERATURE).exp()
    positive_odds, negative_odds = (odds * positives[is_anchor]).sum(1), (odds * negatives[is_anchor]).sum(1)
    return (negative_odds / positive_odds).log1p().sum() / is_anchor.sum().clamp(min=1)
