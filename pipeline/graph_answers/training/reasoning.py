"""Train the graph reasoner from answers alone, with no annotated triple."""

from functools import cache

import numpy as np
import polars as pl
import torch
from torch import Tensor

from ...data.answers import normalize_answer
from ...knowledge import QuestionKind
from ...training.config import TrainingConfig
from ...training.optimizer import run_steps
from ..answerer import GraphAnswerer
from ..reasoner import compute_position_priors
from .grounding import FeatureReader, find_named_concepts, ground_images

# Set for SLAKE and MiniLM, on validation questions only.
CONFIG = TrainingConfig(steps=1, batch_size=64, learning_rate=1e-3, weight_decay=0.1)


def filter_questions(answerer: GraphAnswerer, rows: pl.DataFrame, *kinds: QuestionKind) -> pl.DataFrame:
    is_selected = [answerer.parse_question(question).kind in kinds for question in rows["question"]]
    return rows.filter(pl.Series(is_selected, dtype=pl.Boolean))


def list_fact_targets(answerer: GraphAnswerer, question: str, answer: str) -> dict[str, bool]:
    """Return the heads that an `IMAGE_SUBJECT` question may refer to, and whether each gives `answer`."""
    return {
        head: normalize_answer(answer)
        in map(normalize_answer, [result.answer, *(f.tail for f in result.facts)])
        for head, result in answerer.concept_graph.list_subjects(answerer.parse_question(question)).items()
    }


def list_name_targets(answerer: GraphAnswerer, question: str, answer: str) -> dict[str, bool]:
    """Return the heads that share a relation with the one that `answer` names, and whether each is that one.

    "Which organ is on the left?" has targets. "Which is bigger, liver or spleen?" has none.
    """
    graph = answerer.concept_graph
    if (concept := graph.find_concept(answer)) is None:
        return {}
    target, indices = next(
        item for item in graph.indices_by_head.items() if graph.concepts.index(concept) in item[1]
    )
    if find_named_concepts([graph.concepts[index] for index in indices], [question])[question]:
        return {}
    return {
        head: head == target for head, names in graph.relations.items() if names & graph.relations[target]
    }


def train_reasoner(
    answerer: GraphAnswerer, rows: pl.DataFrame, read_features: FeatureReader, rng: np.random.Generator
) -> None:
    """Maximize the probability of the concepts that each row's answer names, or whose triples give it."""

    @cache
    def list_targets(question: str, answer: str) -> dict[str, bool]:
        kind = answerer.parse_question(question).kind
        if kind == QuestionKind.IMAGE_SUBJECT:
            return list_fact_targets(answerer, question, answer)
        return {} if kind == QuestionKind.IMAGE_ANSWER else list_name_targets(answerer, question, answer)

    graph = answerer.concept_graph
    rows = rows.filter(
        pl.Series(
            [any(list_targets(*pair).values()) for pair in rows.select("question", "answer").iter_rows()]
        )
    )
    if rows.is_empty():
        return
    masks = torch.zeros(2, rows.height, len(graph.concepts), dtype=torch.bool)
    for row, pair in enumerate(rows.select("question", "answer").iter_rows()):
        for head, is_head_target in list_targets(*pair).items():
            masks[0, row, graph.indices_by_head[head]] = True
            masks[1, row, graph.indices_by_head[head]] = is_head_target
    is_candidate, is_target = masks.to(answerer.device)
    priors = compute_position_priors(rows["question"].to_list()).to(answerer.device)
    concepts = ground_images(answerer, rows["image"].to_list(), read_features)
    questions = answerer.embedder(rows["question"].to_list())

    def compute_loss() -> Tensor:
        indices = torch.from_numpy(rng.integers(rows.height, size=CONFIG.batch_size)).to(answerer.device)
        logits = answerer.reasoner(questions[indices], priors[indices], concepts[indices])
        probabilities = logits.masked_fill(~is_candidate[indices], -torch.inf).softmax(1)
        return -((probabilities * is_target[indices]).sum(1) + 1e-3).log().mean()

    run_steps(answerer.reasoner, CONFIG, answerer.state.settings.reasoning_steps, compute_loss)
