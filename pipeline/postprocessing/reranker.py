"""The optional reranker (`opinions`), which combines model, kernel ridge and span extractor scores."""

import logging
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence, Set
from itertools import batched

import polars as pl
import torch
from torch import Tensor, nn

from ..data.answers import normalize_answer
from ..data.batching.batches import QuestionBatch, TextBatch, TrainingExamples
from ..data.batching.collators import TextCollator, collate_images
from ..data.images.image_cache import ImageCache
from ..models.base import Candidate, VQAModel
from .config import RerankerConstants, RerankerSettings, RerankerState
from .kernel_ridge import KernelRidgeScorer, embed_images, embed_questions
from .span_extractor import SpanExtractor

logger = logging.getLogger(__name__)

MAX_ROWS = 10_000  # the kernel matrix is rows × rows, which at this size takes about a gigabyte
BATCH_SIZE = 32


class AnswerReranker(nn.Module):
    def __init__(self, settings: RerankerSettings, state: RerankerState) -> None:
        super().__init__()
        self.state, self.known_answers = state, set(map(normalize_answer, state.answers))
        self.kernel_ridge = KernelRidgeScorer(state, settings.recall) if settings.recall else None
        self.span_extractor = SpanExtractor(state.constants.max_span_words) if settings.quote else None

    def forward(
        self, model: VQAModel, batch: QuestionBatch, questions: Sequence[str]
    ) -> tuple[list[list[Candidate]], list[list[Candidate]]]:
        """Return each question's candidates before and after reranking."""
        constants, (name, encoder) = self.state.constants, next(iter(model.image_encoders.items()))
        features = encoder(batch.images[name])
        candidates = model.predict_top_k(batch, constants.model_candidate_count)
        ridge_scores: list[dict[str, float]] = [{}] * len(questions)
        span_probabilities = self.span_extractor(questions) if self.span_extractor else ridge_scores
        if self.kernel_ridge and batch.questions:
            embeddings = (
                _encode_questions(model, batch.questions),
                embed_images(features, constants.grid_size),
            )
            ridge_scores = self.kernel_ridge(questions, *embeddings, batch.image_indices)
        return candidates, [
            combine_scores(*scores, self.known_answers, constants.min_probability)
            for scores in zip(candidates, ridge_scores, span_probabilities, strict=True)
        ]


def combine_scores(
    candidates: Sequence[Candidate],
    ridge_scores: Mapping[str, float],
    span_probabilities: Mapping[str, float],
    known_answers: Set[str],
    min_probability: float,
) -> list[Candidate]:
    """Merge the model, ridge and span scores of one question into candidates, by descending probability.

    Args:
        candidates: The model's output.
        ridge_scores: Log-odds adjustments for the kernel ridge scorer's top answers.
        span_probabilities: The span extractor's output.
        known_answers: Every normalized answer that the kernel ridge scorer can return.
        min_probability: Added to the model's probability of every answer.
    """
    candidates = [candidate for candidate in candidates if candidate.answer] or candidates
    answers = (*ridge_scores, *(candidate.answer for candidate in reversed(candidates)))
    spellings = {normalize_answer(answer): answer for answer in answers}
    odds = dict.fromkeys(spellings | dict(span_probabilities), min_probability)
    for answer, probability in candidates:
        odds[normalize_answer(answer)] += probability
    # The odds of an answer outside `known_answers`, as from a `start_from` model, are unchanged.
    log_factors = dict.fromkeys(spellings.keys() - known_answers, 0.0)
    log_factors |= {normalize_answer(answer): score for answer, score in ridge_scores.items()}
    min_score = min(ridge_scores.values(), default=0)
    odds = {answer: value * math.exp(log_factors.get(answer, min_score)) for answer, value in odds.items()}

    # A mixture of two distributions, weighted by the probability that the answer is a span.
    span_weight = sum(span_probabilities.values())
    probabilities: dict[str, float] = defaultdict(float)
    for weight, component in (
        (1 - span_weight, {answer: odds[answer] for answer in spellings}),
        (span_weight, {span: probability * odds[span] for span, probability in span_probabilities.items()}),
    ):
        total_probability = sum(component.values()) or 1
        for answer, value in component.items():
            probabilities[answer] += weight * value / total_probability
    reranked_candidates = (
        Candidate(spellings.get(answer, answer), value) for answer, value in probabilities.items()
    )
    return sorted(reranked_candidates, key=lambda candidate: -candidate.probability)


@torch.no_grad()
def fit_reranker(
    settings: RerankerSettings,
    model: VQAModel,
    rows: pl.DataFrame,
    caches: Mapping[str, ImageCache],
    seed: int,
) -> AnswerReranker:
    """Fit on the training `rows`, with the embeddings of a trained `model`."""
    if rows.height > MAX_ROWS:
        logger.info("The reranker is fitted on a sample of %d of the %d rows", MAX_ROWS, rows.height)
    rows = rows.sample(min(rows.height, MAX_ROWS), seed=seed)
    examples, state = TrainingExamples.from_rows(rows), RerankerState()
    if settings.recall:
        questions, images = _encode_rows(model, rows, caches, state.constants)
        answers = sorted(set(examples.answers))
        state = RerankerState(question_shape=questions[:, 0].shape, image_shape=images.shape, answers=answers)
    reranker = AnswerReranker(settings, state)
    if reranker.kernel_ridge:
        image_indices = torch.tensor((rows["image"].rank("dense") - 1).to_list())
        reranker.kernel_ridge.fit(examples, questions, images, image_indices)
    if reranker.span_extractor:
        reranker.span_extractor.fit(examples.questions, examples.answers)
    return reranker.to(model.device)


def _encode_questions(model: VQAModel, questions: TextBatch) -> Tensor:
    assert model.text_encoder
    return embed_questions(model.text_encoder(questions), questions.attention_mask)


def _encode_rows(
    model: VQAModel, rows: pl.DataFrame, caches: Mapping[str, ImageCache], constants: RerankerConstants
) -> tuple[Tensor, Tensor]:
    """Return the embedding of each row's question, and of each distinct image in sorted key order."""
    assert model.text_encoder
    name, encoder = next(iter(model.image_encoders.items()))
    texts = rows["question"].to_list()
    collator = TextCollator(model.text_encoder.tokenizer, model.text_encoder.encode_texts(texts))
    questions = [
        _encode_questions(model, collator(chunk).to(model.device)).cpu()
        for chunk in batched(texts, BATCH_SIZE, strict=False)
    ]
    images = [
        embed_images(
            encoder(collate_images(caches[name].read(keys)).to(model.device)), constants.grid_size
        ).cpu()
        for keys in batched(rows["image"].unique().sort(), BATCH_SIZE, strict=False)
    ]
    return torch.cat(questions), torch.cat(images)
