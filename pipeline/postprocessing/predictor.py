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
from ..data.facts import Fact
from ..data.images.image_cache import ImageCache
from ..errors import InputError
from ..graph_answers.answerer import UNFAMILIAR_IMAGE_REASON, GraphAnswerer, GraphQuestion
from ..graph_answers.embedder import ENCODER_ROLE
from ..graph_answers.retrieval import retrieve_facts
from ..graph_answers.storage import migrate_format_2, read_graph, write_graph
from ..knowledge import KnowledgeAnswer, Query, RelationEntry, Triple, TripleStore
from ..models.base import Candidate, VQAModel
from ..models.manifest import parse_saved_config, read_format_version, read_manifest
from ..models.prediction import NO_ANSWER, encode_sample_images, iter_sample_batches, rank_choices
from ..models.serialization import load_weights
from ..modules.text_encoder import TextEncoder
from ..registry import get_model_class, list_model_names
from .calibration import PlattScaling
from .config import PostprocessingConfig, QuestionDetectorState, RerankerSettings
from .ood_detector import OODDetector
from .question_detector import list_unfamiliar_words
from .reranker import AnswerReranker

UNDECIDED_CHOICES_REASON = "The network knows none of the choices, or cannot distinguish them."
UNFAMILIAR_QUESTION_REASON = "The question is unlike the training data, which never mentions {}."


@dataclass(frozen=True)
class Answer:
    answer: str
    confidence: float | None  # None for an abstention, and out of distribution
    runners_up: tuple[Answer, ...] = ()
    network_answer: str = ""  # the model's answer before any reranking or graph answering
    facts: tuple[Triple, ...] = ()  # the triples that produced the answer, if the graph did
    total: int = 0  # the number of facts before a long answer was cut
    abstained: bool = False  # the graph cannot answer a knowledge question, and `answer` is "unknown"
    reason: str | None = None  # why `confidence` is None
    query: Query | None = None  # how the graph read the question; None if the network answered

    @classmethod
    def from_knowledge(cls, result: KnowledgeAnswer, network_answer: str = "") -> Self:
        return cls(**vars(result), network_answer=network_answer)

    @property
    def in_distribution(self) -> bool:
        return self.confidence is not None

    @property
    def scored_text(self) -> str:
        """The text to compare with a reference. An abstention must not match a reference of "unknown"."""
        return "" if self.abstained else self.answer

    def __str__(self) -> str:
        if self.abstained:
            return f"{self.answer}: {self.reason}"
        if self.confidence is None:
            return f"{self.answer} (unreliable: {self.reason})"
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
            "total": self.total,
            "abstained": self.abstained,
            "reason": self.reason,
            "query": self.query.to_dict() if self.query else None,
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
    question_detector: QuestionDetectorState | None = None
    cites_graph: bool = True  # false if `graph_answerer` only retrieves facts for the network's prompt

    @property
    def has_graph_answers(self) -> bool:
        return self.cites_graph and self.graph_answerer is not None

    @classmethod
    def from_pretrained(
        cls,
        directory: Path,
        device: torch.device | str = "cpu",
        triples: TripleStore | None = None,
        relations: Mapping[str, RelationEntry] | None = None,
    ) -> Self:
        """Load a fine-tuned model without network access.

        `triples` replace the saved triples, and each of `relations` replaces the saved entry of its name.
        """
        kind, settings = read_manifest(directory, *list_model_names())
        model, postprocessing = (
            get_model_class(kind).from_pretrained(directory),
            settings.get("postprocessing", {}),
        )
        saved_triples = None
        if read_format_version(directory) == 2 and postprocessing.get("graph_answers"):
            postprocessing["graph_answers"], saved_triples = migrate_format_2(postprocessing["graph_answers"])
        config = parse_saved_config(PostprocessingConfig, postprocessing, directory)
        reranker = AnswerReranker(config.opinions, config.reranker) if config.reranker else None
        predictor = cls(model, model.create_collator(), config.opinions, reranker)
        predictor.ood_detector = OODDetector(*config.ood_shape) if config.ood_shape else None
        predictor.question_detector, predictor.cites_graph = config.question_detector, config.cites_graph
        if state := config.graph_answers:
            encoder = TextEncoder(state.settings.text_encoder, model.backbones, ENCODER_ROLE)
            predictor.graph_answerer = GraphAnswerer(state, encoder)
        elif triples or relations:
            raise InputError(
                f"{directory} was trained without `graph_answers` or `facts`, so it cannot use triples."
            )
        load_weights(predictor._get_postprocessors(), directory)
        predictor._get_postprocessors().to(device).eval()
        if predictor.graph_answerer:
            graph = read_graph(directory, triples or saved_triples)
            predictor.graph_answerer.set_graph(
                replace(
                    graph, relations={**graph.relations, **(relations or {})}, is_replacement=bool(triples)
                )
            )
        model.requires_grad_(False).to(device)
        return predictor

    def save_pretrained(self, directory: Path) -> None:
        state = self.reranker.state if self.reranker else None
        graph_state = self.graph_answerer.state if self.graph_answerer else None
        ood_shape = self.ood_detector.components.shape if self.ood_detector else None
        config = PostprocessingConfig(
            opinions=self.reranker_settings,
            reranker=state,
            ood_shape=ood_shape,
            graph_answers=graph_state,
            cites_graph=self.cites_graph,
            question_detector=self.question_detector,
        )
        self.model.save_pretrained(directory, self._get_postprocessors().state_dict(), config)
        if self.graph_answerer:
            write_graph(self.graph_answerer.graph, directory)

    def _get_postprocessors(self) -> nn.ModuleDict:
        modules = {
            name: getattr(self, name)
            for name in ("calibration", "reranker", "ood_detector", "graph_answerer")
        }
        return nn.ModuleDict({name: module for name, module in modules.items() if module})

    @torch.no_grad()
    def prepare_samples(self, samples: QuestionSamples) -> QuestionSamples:
        """Return `samples` with image features, and with retrieved facts if the network reads any."""
        samples = encode_sample_images(self.model, samples)
        if not (self.model.config.uses_facts and self.graph_answerer):
            return samples
        features = next(iter(samples.images.values())).features
        assert features is not None
        triples = retrieve_facts(self.graph_answerer, samples.questions, features, samples.image_indices)
        return replace(samples, facts=[[Fact(*triple[:3]) for triple in row] for row in triples])

    @torch.no_grad()
    def predict(self, samples: QuestionSamples, runner_up_count: int = 0) -> list[Answer]:
        """Return an answer for each question, restricted to its `choices` if it has any."""
        model, samples = self.model, self.prepare_samples(samples)
        features, batch = (
            next(iter(samples.images.values())).features,
            self.collator(samples).to(model.device),
        )
        if self.reranker:
            model_candidates, candidates = self.reranker(model, batch, samples.questions)
        else:
            model_candidates = candidates = model.predict_top_k(batch, 1 + runner_up_count)
        for index, choices in enumerate(samples.choices):
            if choices:
                model_candidates[index] = candidates[index] = rank_choices(
                    model, self.collator, samples, index
                )
        assert features is not None
        is_image_familiar = self.ood_detector(features) if self.ood_detector else torch.ones(len(features))
        confidences, answers = self.calibration([row[0].probability for row in candidates]), []
        for index, image_index in enumerate(batch.image_indices.tolist()):
            question = GraphQuestion(
                samples.questions[index],
                features[image_index],
                candidates[index],
                has_choices=bool(samples.choices and samples.choices[index]),
                is_image_familiar=bool(is_image_familiar[image_index]),
            )
            answer = self._select_answer(question, confidences[index], runner_up_count)
            answers.append(replace(answer, network_answer=model_candidates[index][0].answer))
        return answers

    def _select_answer(self, question: GraphQuestion, confidence: float, runner_up_count: int) -> Answer:
        """Return the graph's answer or abstention, or else the network's, flagged if it is unreliable."""
        candidates, reasons = (
            question.candidates,
            [UNFAMILIAR_IMAGE_REASON] * (not question.is_image_familiar),
        )
        if self.question_detector:
            if words := list_unfamiliar_words(self.question_detector, question.text):
                reasons.append(UNFAMILIAR_QUESTION_REASON.format(", ".join(map(repr, words))))
            question = replace(question, is_text_familiar=not words)
        if self.cites_graph and self.graph_answerer and (result := self.graph_answerer(question)):
            return Answer.from_knowledge(result)
        if candidates[0] == NO_ANSWER:
            return Answer.from_knowledge(KnowledgeAnswer(reason=UNDECIDED_CHOICES_REASON))
        if reasons:
            return Answer(candidates[0].answer, None, reason=" ".join(reasons))
        return create_answer(candidates[: 1 + runner_up_count], confidence)


def predict_rows(
    predictor: Predictor, caches: Mapping[str, ImageCache], rows: pl.DataFrame, runner_up_count: int = 0
) -> list[Answer]:
    answers: dict[int, Answer] = {}
    for indices, samples in iter_sample_batches(caches, rows):
        answers.update(zip(indices, predictor.predict(samples, runner_up_count), strict=True))
    return [answers[index] for index in range(rows.height)]


def create_answer(candidates: Sequence[Candidate], confidence: float) -> Answer:
    """Distribute `1 - confidence` over the alternatives in proportion to their uncalibrated probabilities.

    An alternative's ratio to the answer is capped at its uncalibrated ratio, and at 1.
    """
    best_candidate, *other_candidates = candidates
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
    return Answer(best_candidate.answer, confidence, tuple(alternative_answers))
