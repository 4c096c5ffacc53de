"""Train the graph reasoner from answers alone, with no annotated triple."""

import numpy as np
import polars as pl
import torch
from torch import Tensor

from ...data.answers import normalize_answer
from ...knowledge import QuestionKind
from ...training.config import TrainingConfig
from ...training.optimizer import run_steps
from ..answerer import GraphAnswerer
from .grounding import FeatureReader, ground_images

# Set for SLAKE and MiniLM, on validation questions only.
CONFIG = TrainingConfig(steps=1, batch_size=64, learning_rate=1e-3, weight_decay=0.1)


def filter_questions(answerer: GraphAnswerer, rows: pl.DataFrame, *kinds: QuestionKind) -> pl.DataFrame:
    is_selected = [answerer.parse_question(question).kind in kinds for question in rows["question"]]
    return rows.filter(pl.Series(is_selected, dtype=pl.Boolean))


def train_reasoner(
    answerer: GraphAnswerer, rows: pl.DataFrame, read_features: FeatureReader, rng: np.random.Generator
) -> None:
    """Maximize the probability of the concepts whose triples give each row's answer."""
    graph, rows = answerer.concept_graph, filter_questions(answerer, rows, QuestionKind.IMAGE_SUBJECT)
    is_candidate, is_target = torch.zeros(2, rows.height, len(graph.concepts), dtype=torch.bool)
    for row, (question, answer) in enumerate(rows.select("question", "answer").iter_rows()):
        for head, result in graph.list_subjects(answerer.parse_question(question)).items():
            texts = [result.answer, *(fact.tail for fact in result.facts)]
            is_candidate[row, graph.indices_by_head[head]] = True
            is_target[row, graph.indices_by_head[head]] = normalize_answer(answer) in map(
                normalize_answer, texts
            )
    if not (has_target := is_target.any(1)).any():
        return
    rows = rows.filter(pl.Series(has_target.tolist()))
    is_candidate, is_target = (mask[has_target].to(answerer.device) for mask in (is_candidate, is_target))
    concepts = ground_images(answerer, rows["image"].to_list(), read_features)
    questions = answerer.embedder(rows["question"].to_list())

    def compute_loss() -> Tensor:
        indices = torch.from_numpy(rng.integers(rows.height, size=CONFIG.batch_size)).to(answerer.device)
        logits = answerer.reasoner(questions[indices], concepts[indices])
        probabilities = logits.masked_fill(~is_candidate[indices], -torch.inf).softmax(1)
        return -((probabilities * is_target[indices]).sum(1) + 1e-3).log().mean()

    run_steps(answerer.reasoner, CONFIG, answerer.state.settings.reasoning_steps, compute_loss)
