"""Retrieve the triples that a prompt offers for a question. They need not answer it, and are not cited."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..knowledge import QuestionKind, Triple
from .answerer import IMAGE_KINDS, GraphAnswerer

MAX_FACTS = 4


@torch.no_grad()
def retrieve_facts(
    answerer: GraphAnswerer, questions: Sequence[str], features: Tensor, image_indices: Sequence[int]
) -> list[list[Triple]]:
    """Return facts about the entities that each question names, or that the grounder finds in its image.

    Args:
        features: (images, tokens, channels), of the encoder that the grounder was trained on.
        image_indices: Each question's row in `features`.
    """
    concepts = answerer.ground_concepts(features) if answerer.state.concepts else None
    return [
        _retrieve_question_facts(answerer, question, None if concepts is None else concepts[index])
        for question, index in zip(questions, image_indices, strict=True)
    ]


def _retrieve_question_facts(answerer: GraphAnswerer, question: str, concepts: Tensor | None) -> list[Triple]:
    kind = answerer.parse_question(question).kind
    if kind == QuestionKind.IMAGE:  # "Is the liver normal?"
        return []
    facts: list[Triple] = []
    entities: list[str] = []
    if concepts is not None and kind != QuestionKind.KNOWLEDGE:
        logits = answerer.concept_graph.score_heads(concepts[:, 0].tolist())
        entities = sorted((head for head in logits if logits[head] > 0), key=lambda head: -logits[head])
        if kind in IMAGE_KINDS:
            facts += answerer.propose_answer(question, concepts).result.facts
    facts += answerer.knowledge.retrieve_facts(question, MAX_FACTS, entities)
    return list(dict.fromkeys(facts))[:MAX_FACTS]
