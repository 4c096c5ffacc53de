"""Fit the postprocessing of a trained model: reranker, graph gate, calibration and detectors."""

import logging
from collections.abc import Mapping, Sequence

import polars as pl

from ..data.accuracy import compute_exact_match
from ..data.images.image_cache import ImageCache
from ..errors import InputError
from ..graph_answers.answerer import GraphAnswerer
from ..graph_answers.config import GateState
from ..graph_answers.training.fitting import fit_gate
from ..models.base import Candidate, VQAModel
from ..models.feature_caches import create_feature_reader
from ..modules.feature_sampling import sample_image_features
from ..modules.feature_scaler import pool_features
from .calibration import PlattScaling
from .config import RerankerSettings
from .ood_detector import OODDetector
from .predictor import Answer, Predictor, predict_rows
from .question_detector import fit_question_detector
from .reranker import fit_reranker

logger = logging.getLogger(__name__)

SIGNIFICANCE_LEVEL = 0.025


class PostprocessingFitter:
    """Retains the gate and calibration fitted on validation rows, for reuse after `refit`."""

    def __init__(self, reranker_settings: RerankerSettings, seed: int) -> None:
        self.reranker_settings, self.seed = reranker_settings, seed
        self.uses_reranker, self.calibration = reranker_settings.is_enabled, PlattScaling()
        self.gate = GateState()
        self.validation_predictions: list[str] = []  # of the predictor that was fitted with validation rows

    def fit_predictor(
        self,
        model: VQAModel,
        train_rows: pl.DataFrame,
        caches: Mapping[str, ImageCache],
        validation_rows: pl.DataFrame | None = None,
        answerer: GraphAnswerer | None = None,
        cites_graph: bool = True,
    ) -> Predictor:
        """Return `model` with its postprocessing. `answerer` is trained, except for its gate.

        Without `cites_graph`, `answerer` only retrieves facts for the network's prompt.
        """
        if self.reranker_settings.recall and not model.text_encoder:
            raise InputError(
                "opinions.recall needs a text encoder, which the start_from model lacks. Set recall: 0."
            )
        questions = [] if validation_rows is None else validation_rows["question"].to_list()
        predictor = Predictor(model, model.create_collator(questions), self.reranker_settings)
        predictor.graph_answerer, predictor.cites_graph = answerer, False  # until the gate is fitted
        answers: list[Answer] = []  # the current predictor's answers to `validation_rows`, if computed
        if self.uses_reranker:
            predictor.reranker = fit_reranker(self.reranker_settings, model, train_rows, caches, self.seed)
        if self.uses_reranker and validation_rows is not None:
            answers = predict_rows(predictor, caches, validation_rows)
            if is_reranker_significantly_worse(validation_rows, answers):
                logger.info("The reranker is dropped: validation accuracy is significantly higher without it")
                self.uses_reranker, predictor.reranker, answers = False, None, []

        if validation_rows is not None:
            answers = answers or predict_rows(predictor, caches, validation_rows)
            candidates = [Candidate(answer.answer, answer.confidence or 0) for answer in answers]
            is_correct = compute_exact_match(validation_rows, [answer.answer for answer in answers])
            self.calibration.fit([candidate.probability for candidate in candidates], is_correct.to_list())
            if answerer and cites_graph:
                self.gate = fit_gate(
                    answerer, validation_rows, candidates, create_feature_reader(model.image_encoders, caches)
                )
        if answerer:
            answerer.state = answerer.state.model_copy(update={"gate": self.gate})
        predictor.calibration, predictor.cites_graph = self.calibration, cites_graph
        predictor.question_detector = fit_question_detector(
            [*train_rows["question"], *train_rows["answers"].explode().drop_nulls()]
        )
        name, encoder = next(iter(model.image_encoders.items()))
        vectors = sample_image_features(
            encoder, train_rows, lambda rows: caches[name].read(rows["image"].to_list()), pool_features
        )
        detector = OODDetector.from_vectors(vectors)
        predictor.ood_detector = detector and detector.to(model.device)
        if validation_rows is not None:
            answers = (
                predict_rows(predictor, caches, validation_rows) if predictor.has_graph_answers else answers
            )
            self.validation_predictions = [answer.scored_text for answer in answers]
        return predictor


def is_reranker_significantly_worse(rows: pl.DataFrame, answers: Sequence[Answer]) -> bool:
    """Apply a one-sided sign test over images to the change in the number of correct answers."""
    from scipy.stats import binom  # slow to import, and the reranker is off by default

    reranked_matches = compute_exact_match(rows, [answer.answer for answer in answers])
    network_matches = compute_exact_match(rows, [answer.network_answer for answer in answers])
    accuracy_gains = rows.select(
        "image", gain=reranked_matches.cast(pl.Int64) - network_matches.cast(pl.Int64)
    )
    image_gains = accuracy_gains.group_by("image").sum()["gain"]
    return bool(binom.cdf((image_gains > 0).sum(), (image_gains != 0).sum(), 0.5) < SIGNIFICANCE_LEVEL)
