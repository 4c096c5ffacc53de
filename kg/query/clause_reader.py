"""Read one clause of a question as a relation and its arguments, or give the reason why it cannot be read.

The classifier proposes a relation. The proposal stands only if it accounts for every word of the
question: as an entity, a function word, a word of that relation's examples, or a condition that the answer
names as not considered.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import groupby

from .answer import Direction
from .catalog import Catalog
from .classifier import QuestionClassifier
from .language import MASK
from .parse import Clause, QuestionKind, UnreadableError
from .relation_selector import MIN_CONFIDENCE, RelationSelector
from .relations import ANY, DEFINITION, IMAGE, Relation
from .syntax import (
    find_conditions,
    find_result_type,
    find_terms,
    is_yes_no,
    iter_nested_phrases,
    list_content_runs,
)
from .tokens import (
    Entity,
    Step,
    Token,
    Tokens,
    create_tokens,
    find_phrases,
    list_masks,
    list_words,
    quote_phrase,
    remove_phrases,
    replace_phrase,
)
from .validation import can_omit_words, list_unknown_words, validate_names, validate_negations

MAX_NAME_CANDIDATES = 4
MIN_DESCRIPTIVE_PROBABILITY = 0.4  # for a question with unknown words


class ClauseReader:
    """Reads the clauses of one question. Each `read_` method raises `UnreadableError` if it cannot."""

    def __init__(self, question: str, catalog: Catalog, classifier: QuestionClassifier) -> None:
        self._question, self._catalog = question, catalog
        self._selector = RelationSelector(catalog, classifier)

    def add_not_considered(self, clause: Clause, phrases: list[Tokens]) -> Clause:
        return clause._replace(not_considered=clause.not_considered + tuple(map(self._quote, phrases)))

    def read_clause(self, tokens: Tokens) -> Clause:
        """Read a question with one relation, or with two if a phrase of it is a lookup."""
        is_image_question = self._selector.rank_relations(tokens)[0][0] == IMAGE
        for phrase, inner_question in [] if is_image_question else iter_nested_phrases(tokens, self._catalog):
            if clause := self._read_nested_phrase(tokens, phrase, inner_question):
                return clause
        try:
            return self._read_one_hop(tokens)
        except UnreadableError as error:
            for read_tokens in (self._read_drug_form, self._read_manner, self._read_known_words):
                with suppress(UnreadableError):
                    if clause := read_tokens(tokens):
                        return clause
            for masked_tokens in self._iter_unknown_entities(tokens):
                try:
                    clause = self._read_one_hop(masked_tokens)
                except UnreadableError:
                    continue
                is_trained = clause.step.relation in self._catalog.trained_relations
                if not is_image_question or (is_trained and self._has_term(tokens, clause.step.relation)):
                    return clause
            raise error from None

    def _read_drug_form(self, tokens: Tokens) -> Clause | None:
        """Read "X hydrochloride" as X, if the relation shows that X is a drug."""
        if not (phrases := find_phrases("drug_form_phrase", tokens)):
            return None
        clause = self.read_clause(remove_phrases(tokens, phrases))
        relation = self._catalog.relations[clause.step.relation]
        is_drug = relation.get_type(clause.step.direction == Direction.FORWARD) == "drug"
        is_lookup = not (clause.object or clause.subject.step) and len(list_masks(tokens)) == 1
        return self.add_not_considered(clause, phrases) if is_drug and is_lookup else None

    def _read_manner(self, tokens: Tokens) -> Clause | None:
        """Read "How does X lower fever?" as "How does X work?", with the effect not considered."""
        for phrase in find_phrases("manner_phrase", tokens):
            if not any(token.is_a("negation") for token in tokens):
                clause = self.read_words(phrase[:-1] + create_tokens("work", phrase))
                return self.add_not_considered(clause, [tokens[len(phrase) - 1 :]])
        return None

    def _read_known_words(self, tokens: Tokens) -> Clause:
        return self.read_words(tokens, allows_unknown_words=True)

    def _quote(self, phrase: Tokens) -> str:
        return quote_phrase(self._question, phrase)

    def mask_unknown_entity(self, tokens: Tokens, phrase: Tokens) -> Tokens:
        mask = Token(MASK, phrase[0].start, phrase[-1].end, (Entity(self._quote(phrase), ()),))
        return replace_phrase(tokens, phrase, [mask])

    def _iter_unknown_entities(self, tokens: Tokens) -> Iterator[Tokens]:
        """Yield `tokens` with each guess of a missing argument masked."""
        mask_count = len(list_masks(tokens))
        if mask_count == 0:  # the subject is in the image: "How is this treated?", "What is the treatment?"
            for pronoun in find_phrases("this|{pronoun}", tokens):
                yield replace_phrase(tokens, pronoun, create_tokens(MASK, pronoun))
            for match in find_terms(tokens, self._catalog)[-1:]:
                if match.tokens[-1] is tokens[-1] and any(term.is_noun for term in match.terms):
                    yield tokens + create_tokens(f"of {MASK}", match.tokens)
        if mask_count <= is_yes_no(tokens):
            for run in list_content_runs(tokens, self._catalog)[:MAX_NAME_CANDIDATES]:
                yield self.mask_unknown_entity(tokens, run)

    def _read_nested_phrase(self, tokens: Tokens, phrase: Tokens, inner_question: Tokens) -> Clause | None:
        """Read `phrase` as the first of two hops. Return None if the question has only one."""
        (mask,) = list_masks(phrase)
        if find_phrases("apposition_phrase", tokens[: tokens.index(phrase[0])]):
            return None
        try:
            inner = self.read_words(inner_question)
            nested_mask = replace(mask, start=phrase[0].start, end=phrase[-1].end, step=inner.step)
            outer_question = replace_phrase(tokens, phrase, [nested_mask])
            has_outer_term = bool(find_terms(outer_question, self._catalog))
            if not has_outer_term and (
                is_yes_no(tokens) or not any(token.is_content for token in outer_question)
            ):
                return None
            outer = self._read_one_hop(outer_question)
        except UnreadableError:
            return None
        inner_entry, outer_entry = (self._catalog.relations[c.step.relation].entry for c in (inner, outer))
        # "What is indicated as a treatment of X?" repeats one relation. "The cause of the cause" does not.
        is_repetition = outer.step[:2] == inner.step[:2] and (
            inner_entry.head_type is not None or not has_outer_term
        )
        if (
            outer.step.relation == DEFINITION
            or is_repetition
            or not (has_outer_term or outer_entry.descriptive)
        ):
            return None
        if nested_mask not in (outer.subject, outer.object):
            return None
        confidence = outer.confidence * inner.confidence
        return outer._replace(
            confidence=confidence, not_considered=inner.not_considered + outer.not_considered
        )

    def _read_one_hop(self, tokens: Tokens) -> Clause:
        """Read all of `tokens` if possible, and otherwise without their conditions."""
        try:
            return self.read_words(tokens)
        except UnreadableError as error:
            conditions = find_conditions(tokens, self._catalog)
            for count in range(1, len(conditions) + 1):
                remaining_tokens = remove_phrases(tokens, conditions[-count:])
                # In "Is X contraindicated in pregnancy?", the phrase is the second argument.
                if is_yes_no(tokens) and len(list_masks(remaining_tokens)) < 2:
                    break
                try:
                    clause = self.read_words(remaining_tokens)
                except UnreadableError:
                    continue
                if not self._catalog.relations[clause.step.relation].entry.symmetric or self._is_population(
                    conditions[-count:], clause
                ):
                    return self.add_not_considered(clause, conditions[-count:])
            raise error from None

    def _is_population(self, conditions: list[Tokens], clause: Clause) -> bool:
        """Return whether `conditions` cannot be the second argument of a symmetric relation."""
        return clause.object is not None or all(
            any(t.is_a("population") for t in phrase) for phrase in conditions
        )

    def read_words(self, tokens: Tokens, allows_unknown_words: bool = False) -> Clause:
        """Read `tokens` as one relation, whose examples must account for each of their words.

        With `allows_unknown_words`, the words that `can_omit_words` accepts are not considered.
        """
        masks = list_masks(tokens)
        is_shared = any(len(mask.entities) > 1 for mask in masks) and bool(
            find_phrases("shared_phrase", tokens)
        )
        shared_tokens = remove_phrases(tokens, find_phrases("shared_phrase", tokens)) if is_shared else tokens
        term_tokens = {token for match in find_terms(tokens, self._catalog) for token in match.tokens}
        qualifiers = find_phrases("qualifier_phrase", tokens) + find_phrases("formulation_phrase", tokens)
        qualifiers = [phrase for phrase in qualifiers if term_tokens.isdisjoint(phrase)]
        has_content = any(token.is_content for token in shared_tokens)
        core_tokens = remove_phrases(shared_tokens if has_content else tokens, qualifiers)
        if not core_tokens:
            raise UnreadableError("The question names no entity of the graph.", QuestionKind.UNKNOWN)
        relation, confidence, known_stems = self._selector.select_relation(core_tokens, allows_unknown_words)
        try:
            if not masks:
                raise UnreadableError("The question names no entity of the graph.")
            validate_names(self._question, shared_tokens, relation, self._catalog)
            validate_negations(core_tokens, relation)
            unknown_words = list_unknown_words(core_tokens, known_stems)
            if unknown_words and not (
                allows_unknown_words and can_omit_words(unknown_words, core_tokens, relation, self._catalog)
            ):
                words = ", ".join(dict.fromkeys(repr(self._quote([token])) for token in unknown_words))
                raise UnreadableError(f"The query cannot express {words}.")
            if confidence < (MIN_DESCRIPTIVE_PROBABILITY if unknown_words else MIN_CONFIDENCE):
                raise UnreadableError("The question matches no relation clearly.")
            subject, target = self._select_arguments(core_tokens, relation, is_shared)
            if target and (superlatives := [phrase for phrase in qualifiers if phrase[0].is_a("qualifier")]):
                raise UnreadableError(f"The query cannot express {self._quote(superlatives[0])!r}.")
            step = Step(
                relation.name,
                self._selector.select_direction(core_tokens, relation),
                find_result_type(tokens),
            )
        except UnreadableError as error:
            raise UnreadableError(str(error), self._guess_kind(tokens, relation)) from None
        runs = [list(run) for is_unknown, run in groupby(tokens, unknown_words.__contains__) if is_unknown]
        return self.add_not_considered(Clause(subject, step, target, confidence), qualifiers + runs)

    def _has_term(self, tokens: Tokens, relation_name: str) -> bool:
        return any(relation_name in match.relations for match in find_terms(tokens, self._catalog))

    def _guess_kind(self, tokens: Tokens, relation: Relation) -> QuestionKind:
        is_knowledge = (
            self._has_term(tokens, relation.name) or bool(relation.cues)
        ) and not relation.entry.visible
        return QuestionKind.KNOWLEDGE if is_knowledge else QuestionKind.UNKNOWN

    def _select_arguments(
        self, tokens: Tokens, relation: Relation, is_shared: bool
    ) -> tuple[Token, Token | None]:
        """Return the subject, and the object if the question asks whether the relation holds."""
        masks, words = list_masks(tokens), list_words(tokens)
        asks_about_pair = is_yes_no(tokens) or (
            relation.entry.symmetric and ("between" in words or words[0] == "how")
        )
        if len(masks) == 2 and (asks_about_pair or relation.name == ANY):
            return masks[0], masks[1]
        if len(masks) > 1:
            raise UnreadableError(f"The query cannot express the role of {self._quote(masks[-1:])!r}.")
        entities = masks[0].entities
        is_pair = len(entities) == 2 and not masks[0].is_disjunction and not is_shared
        if is_pair and relation.entry.symmetric and (asks_about_pair or relation.name == ANY):
            return replace(masks[0], entities=entities[:1]), replace(masks[0], entities=entities[1:])
        if relation.name == ANY and len(entities) < 2:
            raise UnreadableError("The question needs two entities of the graph.")
        return masks[0], None
