"""Select the relation that a masked question asks for, and its direction."""

from math import exp

from .answer import Direction
from .catalog import Catalog
from .classifier import QuestionClassifier
from .language import stem_word
from .parse import IMAGE_REASON, QuestionKind, UnreadableError
from .relations import IMAGE, OTHER, Relation
from .syntax import find_terms
from .tokens import Tokens, list_words, mask_words
from .validation import list_unknown_words

MIN_CONFIDENCE = 0.5  # among the relations that account for all words
MIN_PROBABILITY = 0.08  # among all relations
MIN_DIRECTION_SCORE = 0.2


class RelationSelector:
    def __init__(self, catalog: Catalog, classifier: QuestionClassifier) -> None:
        self._catalog, self._classifier = catalog, classifier

    def rank_relations(self, tokens: Tokens) -> list[tuple[str, float]]:
        """Return the relations that `tokens` can ask for, with their probabilities, in descending order."""
        stems, words = set(map(stem_word, list_words(tokens))), mask_words(tokens)
        weights = {
            name: exp(logit)
            for name, logit in self._classifier.score_relations(words).items()
            if self._catalog.relations[name].is_eligible(words, stems)
        }
        total = sum(weights.values())
        return sorted(((name, weight / total) for name, weight in weights.items()), key=lambda item: -item[1])

    def select_relation(
        self, tokens: Tokens, allows_unknown_words: bool
    ) -> tuple[Relation, float, frozenset[str]]:
        """Return the relation, its confidence, and the stems that it accounts for."""
        relations, probabilities = self._catalog.relations, dict(self.rank_relations(tokens))
        relation = relations[next(iter(probabilities))]
        if named_relation := self._find_named_relation(tokens):
            # A question about "maximum dose" may be worded like one about "dose".
            refines_relation = not named_relation.term_stems.isdisjoint(relation.term_stems)
            known_stems = named_relation.stems | (relation.stems if refines_relation else frozenset())
            if not list_unknown_words(tokens, known_stems):
                return named_relation, 1.0, known_stems
        candidates = {
            name: probability
            for name, probability in probabilities.items()
            if not list_unknown_words(tokens, relations[name].stems)
        }
        if not allows_unknown_words and max(candidates.values(), default=0) >= MIN_PROBABILITY:
            relation, probabilities = relations[next(iter(candidates))], candidates
        if relation.name == IMAGE and probabilities[IMAGE] >= MIN_CONFIDENCE * sum(probabilities.values()):
            raise UnreadableError(IMAGE_REASON, QuestionKind.IMAGE)
        if relation.name in (IMAGE, OTHER):
            raise UnreadableError("The question does not ask for a known relation.", QuestionKind.UNKNOWN)
        names = {relation.name, *relation.entry.fallbacks, *relation.entry.inverse_fallbacks}
        if spellings := self._catalog.graph_relations.get(relation.name):  # such as "onset and duration"
            names |= {name for name, other in self._catalog.graph_relations.items() if other == spellings}
        confidence = sum(probabilities.get(name, 0) for name in names) / sum(probabilities.values())
        return relation, min(confidence, 1.0), relation.stems

    def select_direction(self, tokens: Tokens, relation: Relation) -> Direction:
        score = (
            1.0
            if relation.entry.symmetric
            else self._classifier.score_direction(relation, mask_words(tokens))
        )
        if abs(score) < MIN_DIRECTION_SCORE:
            raise UnreadableError(f"The direction of {relation.name!r} is unclear.")
        word = tokens[0].text
        is_expected = (word, score > 0) in relation.question_words
        if relation.name not in self._catalog.trained_relations:  # it has no examples to compare with
            is_expected = word != "why"
        if tokens[0].is_a("adverbial_question") and not is_expected:
            raise UnreadableError(f"The query cannot express {word!r}.")
        return Direction.FORWARD if score > 0 else Direction.BACKWARD

    def _find_named_relation(self, tokens: Tokens) -> Relation | None:
        """Return the relation that `tokens` name, if the graph has it and the catalog does not."""
        for match in find_terms(tokens, self._catalog):
            if (
                names := {term.relation for term in match.complete_terms}
                - self._catalog.trained_relations.keys()
            ):
                return self._catalog.relations[names.pop()] if len(names) == 1 else None
        return None
