"""The graph answering module (`graph_answers`), which any VQA model can use.

I images, P image tokens, C channels, V visual concepts, G map size.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from math import prod
from pathlib import Path

import polars as pl
import torch
from torch import Tensor, nn

from ..data.answers import normalize_answer
from ..knowledge import (
    Knowledge,
    KnowledgeAnswer,
    Parse,
    QuestionKind,
    RelationEntry,
    TripleStore,
    is_in_class,
    normalize_name,
)
from ..models.base import Candidate
from ..modules.text_encoder import TextEncoder
from .concepts import ConceptGraph
from .config import GraphAnswerState
from .embedder import SentenceEmbedder
from .gate import GraphProposal, Route, compute_gate_features, compute_gate_probability, has_same_items
from .grounder import EntityGrounder
from .reasoner import GraphReasoner, compute_position_priors, summarize_concepts
from .text import hash_question_form

IMAGE_KINDS = (QuestionKind.IMAGE_SUBJECT, QuestionKind.IMAGE_ANSWER)
MAX_CACHED_QUESTIONS = 20_000
UNFAMILIAR_IMAGE_REASON = "The image is unlike the training data."
NO_ENTITY_REASON = "No entity with such a triple was found in the image."
UNCERTAIN_ENTITY_REASON = "The entity in the image is uncertain. Name it in the question."


@dataclass(frozen=True)
class Graph:
    """The arguments of `Knowledge`."""

    store: TripleStore
    aliases: pl.DataFrame | None = None
    relations: Mapping[str, RelationEntry] = field(default_factory=dict)
    file: Path | None = None  # the Parquet file of `store`, which saving copies without reading it
    is_replacement: bool = False  # `store` is not the one that the model was trained with


@dataclass(frozen=True)
class GraphQuestion:
    text: str
    features: Tensor  # (P, C) of its image
    candidates: Sequence[Candidate]  # the network's answers, the most probable first
    has_choices: bool = False  # the answer must be one of `candidates`
    is_image_familiar: bool = True
    is_text_familiar: bool | None = None  # None if the model has no question detector


class GraphAnswerer(nn.Module):
    """Call `set_graph` once the weights are loaded and on their device."""

    def __init__(self, state: GraphAnswerState, text_encoder: TextEncoder) -> None:
        super().__init__()
        self.state, text_size = state, text_encoder.hidden_size
        self.embedder = SentenceEmbedder(text_encoder)
        self.grounder = EntityGrounder(*state.image_shape, text_size, state.settings.width)
        self.reasoner = GraphReasoner(text_size)

    @property
    def device(self) -> torch.device:
        return self.reasoner.presence_weight.device

    @cached_property
    def concept_embeddings(self) -> Tensor:
        return self.embedder(self.state.concepts)

    def set_graph(self, graph: Graph) -> None:
        """Answer from `graph`. No weight depends on it."""
        state, self.graph = self.state, graph
        self.knowledge = Knowledge(
            graph.store, lambda texts: self.embedder(texts).cpu(), graph.aliases, graph.relations
        )
        self.parse_question = lru_cache(MAX_CACHED_QUESTIONS)(self.knowledge.parse)
        self.concept_graph = ConceptGraph(
            self.knowledge, state.concepts, state.concept_heads, state.concept_relations
        )

    def prepare_inference(self) -> None:
        """Fit the parser and embed the concepts, which the first questions would otherwise do."""
        _ = self.knowledge.parse("What is this?"), self.concept_embeddings

    def ground_concepts(self, features: Tensor) -> Tensor:
        """Return the presence and the geometry of each concept, for image `features` (I, P, C)."""
        presence_logits, location_logits = self.grounder(features, self.concept_embeddings)
        return summarize_concepts(presence_logits, location_logits, self.grounder.get_cell_centers())

    @torch.no_grad()
    def locate_entity(self, features: Tensor, name: str) -> Tensor:
        """Return the heatmap (G, G) of entity `name` for image `features` (1, P, C), with a maximum of 1."""
        embedding = self.embedder([self.concept_graph.find_concept(name) or name])
        logits = self.grounder(features, embedding)[1][0, 0]
        return (logits - logits.max()).exp().view(self.grounder.map_size, -1)

    @torch.no_grad()
    def forward(self, question: GraphQuestion) -> KnowledgeAnswer | None:
        """Return a cited answer or an abstention, or None if the network answers `question`."""
        parse = self.parse_question(question.text)
        is_like_training = question.is_text_familiar is not False and (
            hash_question_form(question.text, parse) in self.state.network_forms
        )
        if parse.kind in IMAGE_KINDS:
            return self._answer_from_image(question, parse, is_like_training)
        if (
            parse.kind != QuestionKind.KNOWLEDGE
            or is_like_training
            or self._asks_about_image(question, parse)
        ):
            return None
        result = self._select_choice(self.knowledge.execute(parse), question)
        return None if result.abstained and parse.may_be_visual else result

    def propose_answer(self, question: str, concepts: Tensor) -> GraphProposal:
        """Run an image route, given the image's result of `ground_concepts` (V, 1 + GEOMETRY_SIZE)."""
        parse, graph = self.parse_question(question), self.concept_graph
        presence = graph.score_heads(concepts[:, 0].sigmoid().tolist())
        abstention = KnowledgeAnswer(reason=NO_ENTITY_REASON, query=parse.query)
        if parse.kind == QuestionKind.IMAGE_SUBJECT:
            if not (answers := graph.list_subjects(parse)):
                return GraphProposal(Route.SUBJECT, abstention, 0)
            priors = compute_position_priors([question])
            logits = self.reasoner(self.embedder([question]), priors, concepts[None])[0]
            head_logits = torch.stack([logits[graph.indices_by_head[head]].logsumexp(0) for head in answers])
            head_probability, index = head_logits.softmax(0).max(0)
            head = list(answers)[index]
            return GraphProposal(Route.SUBJECT, answers[head], float(head_probability) * presence[head])

        route = Route.PRESENCE if parse.asks_presence else Route.SELECTION
        facts, unknown_heads = graph.list_matches(parse)
        if not (heads := sorted(facts, key=lambda head: -presence[head])):
            return GraphProposal(route, abstention, 0)
        found_heads = [head for head in heads if presence[head] > 0.5] or heads[:1]
        text, probability = self.state.yes_no[0], presence[heads[0]]
        if route == Route.PRESENCE and probability <= 0.5:
            # "No" rests on the absence of `heads` from the image, and never on a missing triple.
            if any(presence[head] > 0.5 for head in unknown_heads):
                return GraphProposal(route, abstention, 0)
            text, probability, found_heads = self.state.yes_no[1], 1 - probability, heads
        if route == Route.SELECTION:
            text = ", ".join(graph.concepts[graph.indices_by_head[head][0]] for head in found_heads)
            probability = prod(
                presence[head] if head in found_heads else 1 - presence[head] for head in heads
            )
        cited_facts = tuple(facts[head] for head in found_heads)
        result = KnowledgeAnswer(text, None, cited_facts, len(cited_facts), False, None, parse.query)
        return GraphProposal(route, result, probability)

    def _asks_about_image(self, question: GraphQuestion, parse: Parse) -> bool:
        """Return whether the subject is a part of the image, or the network can see what is asked."""
        words = normalize_name(parse.description or "").split()
        if words and all(is_in_class(word, "image", "visual") for word in words):
            return True
        return parse.may_be_visual and (
            bool(question.is_text_familiar)
            or any(self.concept_graph.find_concept(entity.name) for entity in parse.entities)
        )

    def _answer_from_image(
        self, question: GraphQuestion, parse: Parse, is_like_training: bool
    ) -> KnowledgeAnswer | None:
        result = KnowledgeAnswer(reason=NO_ENTITY_REASON, query=parse.query)
        if not question.is_image_familiar:
            result = replace(result, reason=UNFAMILIAR_IMAGE_REASON)
        elif self.state.concepts:
            proposal = self.propose_answer(question.text, self.ground_concepts(question.features[None])[0])
            features = compute_gate_features(proposal, question.candidates[0], self.state.learned_facts)
            probability = compute_gate_probability(self.state.gate, features)
            if proposal.result.abstained:
                result = proposal.result
                # The network would repeat a fact that was deleted.
                is_like_training &= not self.graph.is_replacement
            elif probability < self.state.gate.threshold:
                result = replace(result, reason=UNCERTAIN_ENTITY_REASON)
            else:
                result = replace(proposal.result, confidence=probability)
                result = self._select_choice(result, question)
        return None if result.abstained and is_like_training else result

    def _select_choice(self, result: KnowledgeAnswer, question: GraphQuestion) -> KnowledgeAnswer:
        """Spell `result` as the network's answer if they are equal. With choices, it must be one of them."""
        if result.abstained:
            return result
        for candidate in question.candidates[: None if question.has_choices else 1]:
            if has_same_items(candidate.answer, result.answer):
                return replace(result, answer=candidate.answer)
        if not question.has_choices:
            return result
        items = set(map(normalize_answer, result.answer.split("; ")))
        choices = [c.answer for c in question.candidates if normalize_answer(c.answer) in items]
        if len(choices) == 1:
            return replace(result, answer=choices[0])
        reason = f"The graph's answer matches {len(choices)} of the choices."
        return KnowledgeAnswer(reason=reason, query=result.query)
