"""Score answers by kernel ridge regression over the training rows.

It stores an embedding and the answer of every training row.
B queries, N training rows, A answers, I images, T text tokens, P image tokens, C channels.
"""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..data.batching.batches import TrainingExamples
from ..modules.feature_scaler import FeatureScaler
from ..modules.type_classifier import TypeClassifier, extract_features
from .config import RerankerState
from .span_extractor import split_words

ANSWER_TYPES = ["closed", "open"]
PREFIX_TOKENS = slice(1, 3)  # the first two tokens after the class token


def embed_questions(hidden_states: Tensor, attention_mask: Tensor) -> Tensor:
    """Return unit vectors (B, 2, C): the mean of all tokens (topic), and of the first two (prefix)."""
    hidden_states = hidden_states * attention_mask[:, :, None]
    return F.normalize(
        torch.stack([hidden_states.sum(1), hidden_states[:, PREFIX_TOKENS].sum(1)], dim=1), dim=2
    )


def embed_images(features: Tensor, grid_size: int) -> Tensor:
    """Concatenate each image's global token and its patches, pooled to `grid_size` × `grid_size`."""
    side_length = math.isqrt(features.shape[1] - 1)
    pooled_features = F.adaptive_avg_pool2d(
        features[:, 1:].mT.unflatten(2, (side_length, side_length)), grid_size
    )
    return torch.cat([features[:, 0], pooled_features.flatten(1)], dim=1)


class CosineIndex(FeatureScaler):
    """Store vectors, and compute the cosine similarity of queries to them after standardization."""

    vectors: Tensor

    def __init__(self, vector_count: int, dimension: int) -> None:
        super().__init__(dimension)
        self.register_buffer("vectors", torch.zeros(vector_count, dimension))

    def fit(self, vectors: Tensor) -> None:
        self.fit_statistics(vectors)
        self.vectors.copy_(F.normalize(self.standardize(vectors), dim=1))

    def forward(self, queries: Tensor) -> Tensor:
        return F.normalize(self.standardize(queries), dim=1) @ self.vectors.T


class AnswerTypePrior(nn.Module):
    """Penalize the answers of closed questions for an open question, and vice versa."""

    type_fractions: Tensor  # (2, A) the fraction of each answer's training rows that has each type

    def __init__(self, answer_count: int) -> None:
        super().__init__()
        self.classifier = TypeClassifier(ANSWER_TYPES)
        self.register_buffer("type_fractions", torch.zeros(len(ANSWER_TYPES), answer_count))

    def fit(self, questions: Sequence[str], types: Sequence[str], answer_indices: Tensor) -> None:
        self.classifier.fit(questions, types)
        one_hot = F.one_hot(torch.tensor(list(map(ANSWER_TYPES.index, types))), len(ANSWER_TYPES)).float()
        counts = torch.zeros_like(self.type_fractions).index_add_(1, answer_indices, one_hot.T)
        self.type_fractions.copy_(counts / counts.sum(0))

    def forward(self, questions: Sequence[str]) -> Tensor:
        """Return the probability (B, A) that a question has the type of a training row with each answer."""
        return (self.classifier(extract_features(questions)).softmax(1) @ self.type_fractions).clamp(min=1e-6)


class KernelRidgeScorer(nn.Module):
    image_indices: Tensor
    answer_indices: Tensor
    dual_coefficients: Tensor
    # Only with `negation_words`, which swap two opposite answers.
    opposite_answers: Tensor
    signs: Tensor  # −1 for each negated training question
    opposite_coefficients: Tensor

    def __init__(self, state: RerankerState, score_weight: float) -> None:
        super().__init__()
        self.state, self.constants, self.score_weight = state, state.constants, score_weight
        row_count = state.question_shape[0]
        self.topics, self.prefixes = CosineIndex(*state.question_shape), CosineIndex(*state.question_shape)
        self.images = CosineIndex(*state.image_shape)
        self.type_prior = AnswerTypePrior(len(state.answers))
        self.register_buffer("image_indices", torch.zeros(row_count, dtype=torch.long))
        self.register_buffer("answer_indices", torch.zeros(row_count, dtype=torch.long))
        self.register_buffer("dual_coefficients", torch.zeros(row_count, len(state.answers)))
        if state.negation_words:
            self.register_buffer("opposite_answers", torch.zeros(2, dtype=torch.long))
            self.register_buffer("signs", torch.ones(row_count))
            self.register_buffer("opposite_coefficients", torch.zeros(row_count, 2))

    def fit(
        self, examples: TrainingExamples, questions: Tensor, images: Tensor, image_indices: Tensor
    ) -> None:
        """Solve the regression. Row n has the embeddings `questions[n]` and `images[image_indices[n]]`."""
        self.topics.fit(questions[:, 0])
        self.prefixes.fit(questions[:, 1])
        self.images.fit(images)
        self.image_indices.copy_(image_indices)
        answer_to_index = {answer: index for index, answer in enumerate(self.state.answers)}
        self.answer_indices.copy_(torch.tensor([answer_to_index[answer] for answer in examples.answers]))
        self.type_prior.fit(examples.questions, examples.answer_types, self.answer_indices)
        targets = torch.zeros_like(self.dual_coefficients).scatter_(1, self.answer_indices[:, None], 1)
        kernel = self.compute_kernel(questions, images, image_indices)
        kernel.diagonal().add_(self.constants.ridge)
        self.dual_coefficients.copy_(torch.cholesky_solve(targets, torch.linalg.cholesky(kernel)))

    def forward(
        self, texts: Sequence[str], questions: Tensor, images: Tensor, image_indices: Tensor
    ) -> list[dict[str, float]]:
        """Return the top-scoring answers to each question, each with an additive log-odds adjustment."""
        answers = self.state.answers
        scores = self.compute_kernel(questions, images, image_indices) @ self.dual_coefficients  # (B, A)
        if words := self.state.negation_words:
            signs = torch.tensor([(-1.0) ** len(set(split_words(text)) & set(words)) for text in texts])
            kernel = self.compute_kernel(questions, images, image_indices, signs.to(scores))
            pair = self.opposite_answers
            scores[:, pair] = scores[:, pair].mean(1, keepdim=True) + kernel @ self.opposite_coefficients
        priors = self.compute_question_prior(questions) * self.type_prior(texts)
        log_factors, indices = (self.score_weight * scores + priors.log()).topk(
            min(self.constants.ridge_candidate_count, len(answers))
        )
        return [
            {answers[index]: log_factor for index, log_factor in zip(*row, strict=True)}
            for row in zip(indices.tolist(), log_factors.tolist(), strict=True)
        ]

    def compute_kernel(
        self, questions: Tensor, images: Tensor, image_indices: Tensor, signs: Tensor | None = None
    ) -> Tensor:
        """Return (B, N): the product of Gaussian kernels on questions and images, plus a same-image term.

        With `signs` (B,), the product is negative where exactly one of the two questions is negated.
        """
        constants, distances = self.constants, 1 - self.images(images)[:, self.image_indices]
        kernel = self.topics(questions[:, 0]).sub_(distances[image_indices]).sub_(1).exp_()
        if signs is not None:
            kernel.mul_(signs[:, None]).mul_(self.signs)
        same_image = (-constants.same_image_sharpness * distances).exp()[image_indices]
        return kernel.add_(same_image, alpha=constants.same_image_weight)

    def compute_question_prior(self, questions: Tensor) -> Tensor:
        """Return the prior (B, A): near 1 for answers of similar training questions, otherwise near 0."""
        constants, (topics, prefixes) = self.constants, questions.unbind(1)
        similarity = constants.topic_sharpness * self.topics(topics)
        similarity += constants.prefix_sharpness * self.prefixes(prefixes)
        fractions = similarity.new_full((len(similarity), len(self.state.answers)), constants.min_fraction)
        fractions.index_add_(1, self.answer_indices, similarity.softmax(1))
        return (fractions / (fractions + constants.typical_fraction)).square()
