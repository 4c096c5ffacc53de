"""Run the query of an image route once for each visual concept. This module does not import torch."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..data.answers import normalize_answer
from ..knowledge import (
    Direction,
    Knowledge,
    KnowledgeAnswer,
    Parse,
    Query,
    QuestionKind,
    Triple,
    TripleStore,
    list_variants,
    normalize_name,
)
from .descriptions import matches_description
from .text import hash_texts, list_stems

SIDES = ("left", "right")
ALIAS_RELATIONS = ("alias", "synonym")


def find_concept_key(store: TripleStore, name: str) -> str | None:
    """Return the key of the head that has `name` or its alias, apart from inflection and a leading side."""
    words = normalize_name(name).split()
    names = [words, words[1:]] if len(words) > 1 and words[0] in SIDES else [words] * bool(words)
    keys = [" ".join([*prefix, variant]) for *prefix, last in names for variant in list_variants(last)]
    keys += ["".join(name_words) for name_words in names]  # "brainstem"
    alias_relations = [relation for relation in store.relations if relation.lower() in ALIAS_RELATIONS]
    if len(alias_heads := store.find_head_keys(alias_relations, keys)) == 1:
        keys += alias_heads
    return next((key for key in keys if store.find_triples(head=key, limit=1)), None)


def describe_concepts(
    store: TripleStore, concepts: Sequence[str], concept_heads: Mapping[str, str], answers: Iterable[str]
) -> dict[str, Any]:
    """Return the fields of `GraphAnswerState` that describe the concepts' triples in `store`."""
    known_tails, relations, learned_facts = set(map(normalize_answer, answers)), {}, set()
    for concept in concepts:
        triples = store.find_triples(find_concept_key(store, concept_heads.get(concept, concept)) or ())
        relations[concept] = sorted({triple.relation for triple in triples})
        for head, relation, tail, _ in triples:
            if normalize_answer(tail) in known_tails:
                learned_facts |= {hash_texts(head, relation), hash_texts(head, relation, tail)}
    return {
        "concept_heads": concept_heads,
        "concept_relations": relations,
        "learned_facts": sorted(learned_facts),
    }


class ConceptGraph:
    """The triples of the concepts that the grounder finds. No other triple is read.

    Args:
        concept_heads: The head of each concept that the training triples spell differently.
        concept_relations: Each concept's relations in the training triples, so that it is still selected
            after its triples are deleted. Otherwise the next most probable concept would be cited.
    """

    def __init__(
        self,
        knowledge: Knowledge,
        concepts: Sequence[str],
        concept_heads: Mapping[str, str],
        concept_relations: Mapping[str, Sequence[str]],
    ) -> None:
        self.knowledge, self.concepts = knowledge, concepts
        self.indices_by_head: dict[str, list[int]] = defaultdict(list)  # "Lung" and "Left Lung" share a head
        self.relations: dict[str, set[str]] = defaultdict(set)
        for index, concept in enumerate(concepts):
            name = concept_heads.get(concept, concept)
            key = find_concept_key(knowledge.store, name) or find_concept_key(knowledge.store, concept)
            head = knowledge.store.find_names(key)[0] if key else name
            self.indices_by_head[head].append(index)
            counts = knowledge.store.count_relations(key or ())
            self.relations[head].update(
                concept_relations.get(concept, ()), (relation for relation, is_head in counts if is_head)
            )
        names = [(concept, concept) for concept in concepts]
        names += [(head, concepts[indices[0]]) for head, indices in self.indices_by_head.items()]
        self._concepts_by_stems = {list_stems(text): concept for text, concept in reversed(names)}
        self._answers: dict[Query | None, dict[str, KnowledgeAnswer]] = {}

    def find_concept(self, name: str) -> str | None:
        """Return the concept that is spelled `name`, or whose head is."""
        return self._concepts_by_stems.get(list_stems(name))

    def score_heads(self, concept_scores: Sequence[float]) -> dict[str, float]:
        """Return the highest of `concept_scores` among each head's concepts."""
        return {head: max(concept_scores[i] for i in rows) for head, rows in self.indices_by_head.items()}

    def list_subjects(self, parse: Parse) -> dict[str, KnowledgeAnswer]:
        """Return the answer or the abstention for each head that an `IMAGE_SUBJECT` question may refer to.

        These are the heads with an answer and those of their type, which have a relation that answers, or
        one whose heads mostly have an answer. "This disease" is never an organ, but may lack a treatment.
        """
        answers = self._execute_for_heads(parse)
        relations = {fact.relation for answer in answers.values() for fact in answer.facts}
        votes: dict[str, int] = defaultdict(int)
        for head, answer in answers.items():
            for relation in self.relations[head]:
                votes[relation] += -1 if answer.abstained else 1
        relations.update(relation for relation, vote in votes.items() if vote >= 0)
        return {
            head: answer
            for head, answer in answers.items()
            if not (answer.abstained and relations.isdisjoint(self.relations[head]))
        }

    def list_matches(self, parse: Parse) -> tuple[dict[str, Triple], list[str]]:
        """Return a triple for each head that has the property that an `IMAGE_ANSWER` question describes.

        Also return the heads that may have it: those of the same or of no type that lack the relation.
        """
        (clause,) = parse.clauses
        if clause.object or clause.subject.step or len(clause.subject.entities) != 1:
            return {}, []
        direction = Direction.BACKWARD if clause.step.direction == Direction.FORWARD else Direction.FORWARD
        inverse_clause = clause._replace(
            subject=replace(clause.subject, entities=()), step=clause.step._replace(direction=direction)
        )
        answers = self._execute_for_heads(Parse(QuestionKind.IMAGE_SUBJECT, (inverse_clause,)))
        (entity,) = clause.subject.entities
        matches = {
            head: fact
            for head, answer in answers.items()
            for fact in answer.facts
            for text in (fact.head, fact.tail)
            if list_stems(text) != list_stems(head)
            and any(matches_description(name, text) for name in (entity.name, *entity.keys))
        }
        type_relations = {relation for head in matches for relation in self.relations[head]}
        complete_heads = {head for head, answer in answers.items() if 0 < answer.total == len(answer.facts)}
        return matches, [
            head
            for head, relations in self.relations.items()
            if head not in complete_heads and (not relations or relations & type_relations)
        ]

    def _execute_for_heads(self, parse: Parse) -> dict[str, KnowledgeAnswer]:
        if parse.query not in self._answers:
            heads = [head for head, relations in self.relations.items() if relations]
            self._answers[parse.query] = {head: self.knowledge.execute(parse, head) for head in heads}
        return self._answers[parse.query]
