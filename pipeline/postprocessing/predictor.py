"""A VQA model with its collator and postprocessing: the contents of a fine-tuned model's directory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import polars as pl
import torch
from torch import nn

from ..data.answers import normalize_answer
from ..data.batching.batches import QuestionSamples
from ..data.batching.collators import QuestionCollator
from ..data.images.image_cache import ImageCache
from ..data.triples import Triple
from ..errors import InputError
from ..graph_answers.answerer import GraphAnswerer
from ..graph_answers.embedder import ENCODER_ROLE
from ..graph_answers.gate import GraphProposal
from ..models.base import Candidate, VQAModel
from ..models.manifest import parse_saved_config, read_manifest
from ..models.prediction import encode_sample_images, iter_sample_batches, rank_choices
from ..models.serialization import load_weights
from ..modules.text_encoder import TextEncoder
from ..registry import get_model_class, list_model_names
from .calibration import PlattScaling
from .config import PostprocessingConfig, RerankerSettings
from .ood_detector import OODDetector
from .reranker import AnswerReranker

GRAPH_CANDIDATE_COUNT = 4  # fixed, so that requesting runners-up changes no answer


@dataclass(frozen=True)
class Answer:
    answer: str
    confidence: float | None  # the calibrated probability that it is correct; None out of distribution
    runners_up: tuple[Answer, ...] = ()
    network_answer: str = ""  # the model's answer before any reranking or graph answering
    facts: tuple[Triple, ...] = ()  # the triples that produced the answer, if the graph did

    @property
    def in_distribution(self) -> bool:
        return self.confidence is not None

    def __str__(self) -> str:
        if self.confidence is None:
            return f"{self.answer} (unreliable: the image or question is unlike the training data)"
        return f"{self.answer} ({self.confidence:.0%})"

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON form, with confidences rounded to four decimals."""
        answer_record, *alternatives = (
            {
                "answer": ranked_answer.answer,
                "confidence": ranked_answer.confidence and round(ranked_answer.confidence, 4),
            }
            for ranked_answer in (self, *self.runners_up)
        )
        facts = [fact._asdict() for fact in self.facts]
        return answer_record | {
            "runners_up": alternatives,
            "in_distribution": self.in_distribution,
            "facts": facts,
        }


@dataclass
class Predictor:
    model: VQAModel
    collator: QuestionCollator
    reranker_settings: RerankerSettings = field(default_factory=RerankerSettings)
    reranker: AnswerReranker | None = None
    calibration: PlattScaling = field(default_factory=PlattScaling)
    ood_detector: OODDetector | None = None
    graph_answerer: GraphAnswerer | None = None

    @classmethod
    def from_pretrained(
        cls, directory: Path, device: torch.device | str = "cpu", triples: Sequence[Triple] | None = None
    ) -> Self:
        """Load a fine-tuned model without network access. `triples` override the saved triples."""
        kind, settings = read_manifest(directory, *list_model_names())
        model = get_model_class(kind).from_pretrained(directory)
        config = parse_saved_config(PostprocessingConfig, settings.get("postprocessing", {}), directory)
        reranker = AnswerReranker(config.opinions, config.reranker) if config.reranker else None
        predictor = cls(model, model.create_collator(), config.opinions, reranker)
        predictor.ood_detector = OODDetector(*config.ood_shape) if config.ood_shape else None
        if state := config.graph_answers:
            encoder = TextEncoder(state.settings.text_encoder, model.backbones, ENCODER_ROLE)
            predictor.graph_answerer = GraphAnswerer(state, encoder)
        elif triples:
            raise InputError(f"{directory} was trained without `graph_answers`, so it cannot use triples.")
        load_weights(predictor._get_postprocessors(), directory)
        predictor._get_postprocessors().to(device).eval()
        if predictor.graph_answerer:
            predictor.graph_answerer.set_triples(triples)
        model.requires_grad_(False).to(device)
        return predictor

    def save_pretrained(self, directory: Path) -> None:
        state = self.reranker.state if self.reranker else None
        graph_state = self.graph_answerer.state if self.graph_answerer else None
        ood_shape = self.ood_detector.components.shape if self.ood_detector else None
        config = PostprocessingConfig(
            opinions=self.reranker_settings, reranker=state, ood_shape=ood_shape, graph_answers=graph_state
        )
        self.model.save_pretrained(directory, self._get_postprocessors().state_dict(), config)

    def _get_postprocessors(self) -> nn.ModuleDict:
        modules = {
            name: getattr(self, name)
            for name in ("calibration", "reranker", "ood_detector", "graph_answerer")
        }
        return nn.ModuleDict({name: module for name, module in modules.items() if module})

    @torch.no_grad()
    def predict(self, samples: QuestionSamples, runner_up_count: int = 0) -> list[Answer]:
        """Return an answer for each question, restricted to its `choices` if it has any."""
        model, samples = self.model, encode_sample_images(self.model, samples)
        features, batch = (
            next(iter(samples.images.values())).features,
            self.collator(samples).to(model.device),
        )
        if self.reranker:
            model_candidates, candidates = self.reranker(model, batch, samples.questions)
        else:
            k = GRAPH_CANDIDATE_COUNT if self.graph_answerer else 1 + runner_up_count
            model_candidates = candidates = model.predict_top_k(batch, k)
        for index, choices in enumerate(samples.choices):
            if choices:
                model_candidates[index] = candidates[index] = rank_choices(
                    model, self.collator, samples, index
                )
        facts: list[tuple[Triple, ...]] = [()] * len(candidates)
        in_distribution = [True] * len(candidates)
        if self.ood_detector:
            in_distribution = self.ood_detector(features)[batch.image_indices].tolist()
        if answerer := self.graph_answerer:
            candidates = list(candidates)
            proposals = answerer(samples.questions, features, batch.image_indices, candidates)
            for index, proposal in enumerate(proposals):
                choices = samples.choices[index] if samples.choices else ()
                if proposal and not answerer.vocabulary.accepts_proposal(samples.questions[index], proposal):
                    in_distribution[index] = False  # the network has not learned this entity's facts either
                elif proposal and answerer.gate(proposal, candidates[index][0]):
                    candidates[index], facts[index] = merge_proposal(proposal, candidates[index], choices)

        probabilities = self.calibration([row[0].probability for row in candidates])
        confidences = [
            p if is_known else None for p, is_known in zip(probabilities, in_distribution, strict=True)
        ]
        return [
            replace(
                create_answer(row[: 1 + runner_up_count], confidence, model_row[0].answer), facts=row_facts
            )
            for row, confidence, model_row, row_facts in zip(
                candidates, confidences, model_candidates, facts, strict=True
            )
        ]


def predict_rows(
    predictor: Predictor, caches: Mapping[str, ImageCache], rows: pl.DataFrame, runner_up_count: int = 0
) -> list[Answer]:
    answers: dict[int, Answer] = {}
    for indices, samples in iter_sample_batches(caches, rows):
        answers.update(zip(indices, predictor.predict(samples, runner_up_count), strict=True))
    return [answers[index] for index in range(rows.height)]


def merge_proposal(
    proposal: GraphProposal, candidates: list[Candidate], choices: Sequence[str]
) -> tuple[list[Candidate], tuple[Triple, ...]]:
    """Return `candidates` with `proposal` ranked first, and its facts, unless `choices` exclude it."""
    normalized_answer = normalize_answer(proposal.answer)
    matching_candidates = [
        candidate for candidate in candidates if normalize_answer(candidate.answer) == normalized_answer
    ]
    if choices and not matching_candidates:
        return candidates, ()
    best_candidate = Candidate(
        matching_candidates[0].answer if matching_candidates else proposal.answer,
        max([proposal.probability, *(c.probability for c in matching_candidates)]),
    )
    return [
        best_candidate,
        *(candidate for candidate in candidates if candidate not in matching_candidates),
    ], proposal.facts


def create_answer(candidates: Sequence[Candidate], confidence: float | None, network_answer: str) -> Answer:
    """Distribute `1 - confidence` over the alternatives in proportion to their uncalibrated probabilities.

    An alternative's ratio to the answer is capped at its uncalibrated ratio, and at 1.
    """
    best_candidate, *other_candidates = candidates
    if confidence is None:
        return Answer(best_candidate.answer, None, (), network_answer)
    excluded_answers = ("", normalize_answer(best_candidate.answer))
    alternatives: dict[str, Candidate] = {}
    for alternative in sorted(other_candidates, key=lambda candidate: -candidate.probability):
        normalized_answer = normalize_answer(alternative.answer)
        if alternative.probability and normalized_answer not in excluded_answers:
            alternatives.setdefault(normalized_answer, alternative)
    probabilities = [alternative.probability for alternative in alternatives.values()]
    scale = min(
        (1 - confidence) / max(1 - best_candidate.probability, sum(probabilities), 1e-12),
        confidence / max([best_candidate.probability, *probabilities, 1e-12]),
    )
    alternative_answers = (Answer(text, min(confidence, scale * p)) for text, p in alternatives.values())
    return Answer(best_candidate.answer, confidence, tuple(alternative_answers), network_answer)
