"""Read one clause of a question as a relation and its arguments, or give the reason why it cannot be read.

The classifier proposes a relation. The proposal stands only if it accounts for every word of the
question: as an entity, a function word, a word of that relation's examples, or a condition that the answer
names as not considered.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import groupby, pairwise
from math import exp

from .answer import Direction
from .catalog import Catalog
from .classifier import QuestionClassifier, Words
from .language import MASK, SECOND_MASK, load_language, stem_word
from .parse import IMAGE_REASON, Clause, QuestionKind, UnreadableError
from .relations import ANY, DEFINITION, IMAGE, OTHER, Relation, list_negations
from .syntax import (
    find_conditions,
    find_result_type,
    find_terms,
    is_yes_no,
    iter_nested_phrases,
    list_content_runs,
)
from .tokens import (
    PUNCTUATION,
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

MAX_NAME_CANDIDATES = 4
MIN_CONFIDENCE = 0.5  # among the relations that account for all words
MIN_PROBABILITY = 0.08  # among all relations
MIN_DESCRIPTIVE_PROBABILITY = 0.4  # for a question with unknown words
MIN_DIRECTION_SCORE = 0.2


def mask_words(tokens: Tokens) -> Words:
    """Return the classifier's input: the words, with `SECOND_MASK` for each entity after the first."""
    later_masks = list_masks(tokens)[1:]
    return tuple(
        SECOND_MASK if token in later_masks else token.text
        for token in tokens
        if token.text not in PUNCTUATION
    )


class ClauseReader:
    """Reads the clauses of one question. Each `read_` method raises `UnreadableError` if it cannot."""

    def __init__(self, question: str, catalog: Catalog, classifier: QuestionClassifier) -> None:
        self._question, self._catalog, self._classifier = question, catalog, classifier

    def add_not_considered(self, clause: Clause, phrases: list[Tokens]) -> Clause:
        return clause._replace(not_considered=clause.not_considered + tuple(map(self._quote, phrases)))

    def read_clause(self, tokens: Tokens) -> Clause:
        """Read a question with one relation, or with two if a phrase of it is a lookup."""
        is_image_question = self._rank_relations(tokens)[0][0] == IMAGE
        for phrase, inner_question in [] if is_image_question else iter_nested_phrases(tokens, self._catalog):
            if clause := self._read_nested_phrase(tokens, phrase, inner_question):
                return clause
        try:
            return self._read_one_hop(tokens)
        except UnreadableError as error:
            with suppress(UnreadableError):
                return self._read_words(tokens, allows_unknown_words=True)
            for masked_tokens in self._iter_unknown_entities(tokens):
                try:
                    clause = self._read_one_hop(masked_tokens)
                except UnreadableError:
                    continue
                is_trained = clause.step.relation in self._catalog.trained_relations
                if not is_image_question or (is_trained and self._has_term(tokens, clause.step.relation)):
                    return clause
            raise error from None

    def read_selection(self, tokens: Tokens) -> Clause:
        """Read "Which organ ...", whose subject may be a description such as "stores urine"."""
        predicate = tokens[len(find_phrases("image_selection", tokens)[0]) :]
        term_tokens = {token for match in find_terms(tokens, self._catalog) for token in match.tokens}
        candidates = [tokens] if list_masks(tokens) else []
        # The description starts at the first word that is no term, or at a term before it: "excretes waste".
        for index, token in enumerate(predicate):
            is_term = token in term_tokens or token.text == "used"
            if token.is_mask or token.is_content:
                description = self._mask_unknown_entity(tokens, predicate[index:])
                candidates.insert(len(list_masks(tokens)[:1]), description)
                if not is_term:
                    break
        is_identification = bool(find_phrases("identification_phrase", predicate))
        if is_identification or any(token.is_a("negation") for token in tokens):
            raise UnreadableError(IMAGE_REASON, QuestionKind.IMAGE)
        for candidate in candidates:
            try:
                clause = self._read_words(candidate)
            except UnreadableError:
                continue
            if not self._catalog.relations[clause.step.relation].entry.visible:
                return clause
        raise UnreadableError(IMAGE_REASON, QuestionKind.IMAGE)

    def _quote(self, phrase: Tokens) -> str:
        return quote_phrase(self._question, phrase)

    def _mask_unknown_entity(self, tokens: Tokens, phrase: Tokens) -> Tokens:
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
                yield self._mask_unknown_entity(tokens, run)

    def _read_nested_phrase(self, tokens: Tokens, phrase: Tokens, inner_question: Tokens) -> Clause | None:
        """Read `phrase` as the first of two hops. Return None if the question has only one."""
        (mask,) = list_masks(phrase)
        if find_phrases("apposition_phrase", tokens[: tokens.index(phrase[0])]):
            return None
        try:
            inner = self._read_words(inner_question)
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
            return self._read_words(tokens)
        except UnreadableError as error:
            conditions = find_conditions(tokens, self._catalog)
            for count in range(1, len(conditions) + 1):
                remaining_tokens = remove_phrases(tokens, conditions[-count:])
                # In "Is X contraindicated in pregnancy?", the phrase is the second argument.
                if is_yes_no(tokens) and len(list_masks(remaining_tokens)) < 2:
                    break
                try:
                    clause = self._read_words(remaining_tokens)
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

    def _read_words(self, tokens: Tokens, allows_unknown_words: bool = False) -> Clause:
        """Read `tokens` as one relation, whose examples must account for each of their words.

        With `allows_unknown_words`, a descriptive relation may leave some words not considered.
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
        relation, confidence, known_stems = self._select_relation(core_tokens, allows_unknown_words)
        try:
            if not masks:
                raise UnreadableError("The question names no entity of the graph.")
            self._validate_names(shared_tokens, relation)
            self._validate_negations(core_tokens, relation)
            unknown_words = self._list_unknown_words(core_tokens, known_stems)
            # An unknown word before a term changes its meaning: "the wrong dose".
            essential_tokens = term_tokens.union(
                *find_phrases("essential_phrase", tokens),
                (token for token, next_token in pairwise(tokens) if next_token in term_tokens),
            )
            is_tolerant = (
                allows_unknown_words
                and relation.entry.descriptive
                and essential_tokens.isdisjoint(unknown_words)
            )
            has_known_word = any(t.is_content and t not in unknown_words for t in core_tokens)
            is_action = bool(find_phrases("verb_phrase", tokens))  # "How do I dilute X?"
            if unknown_words and not (is_tolerant and (has_known_word or is_action)):
                words = ", ".join(dict.fromkeys(repr(self._quote([token])) for token in unknown_words))
                raise UnreadableError(f"The query cannot express {words}.")
            if confidence < (MIN_DESCRIPTIVE_PROBABILITY if unknown_words else MIN_CONFIDENCE):
                raise UnreadableError("The question matches no relation clearly.")
            subject, target = self._select_arguments(core_tokens, relation, is_shared)
            if target and (superlatives := [phrase for phrase in qualifiers if phrase[0].is_a("qualifier")]):
                raise UnreadableError(f"The query cannot express {self._quote(superlatives[0])!r}.")
            step = Step(
                relation.name, self._select_direction(core_tokens, relation), find_result_type(tokens)
            )
        except UnreadableError as error:
            raise UnreadableError(str(error), self._guess_kind(tokens, relation)) from None
        runs = [list(run) for is_unknown, run in groupby(tokens, unknown_words.__contains__) if is_unknown]
        return self.add_not_considered(Clause(subject, step, target, confidence), qualifiers + runs)

    def _rank_relations(self, tokens: Tokens) -> list[tuple[str, float]]:
        """Return the relations that `tokens` can ask for, with their probabilities, in descending order."""
        stems, words = set(map(stem_word, list_words(tokens))), mask_words(tokens)
        weights = {
            name: exp(logit)
            for name, logit in self._classifier.score_relations(words).items()
            if self._catalog.relations[name].is_eligible(words, stems)
        }
        total = sum(weights.values())
        return sorted(((name, weight / total) for name, weight in weights.items()), key=lambda item: -item[1])

    def _select_relation(
        self, tokens: Tokens, allows_unknown_words: bool
    ) -> tuple[Relation, float, frozenset[str]]:
        """Return the relation, its confidence, and the stems that it accounts for."""
        relations, probabilities = self._catalog.relations, dict(self._rank_relations(tokens))
        relation = relations[next(iter(probabilities))]
        if named_relation := self._find_named_relation(tokens):
            # A question about "maximum dose" may be worded like one about "dose".
            refines_relation = not named_relation.term_stems.isdisjoint(relation.term_stems)
            known_stems = named_relation.stems | (relation.stems if refines_relation else frozenset())
            if not self._list_unknown_words(tokens, known_stems):
                return named_relation, 1.0, known_stems
        candidates = {
            name: probability
            for name, probability in probabilities.items()
            if not self._list_unknown_words(tokens, relations[name].stems)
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

    def _find_named_relation(self, tokens: Tokens) -> Relation | None:
        """Return the relation that `tokens` name, if the graph has it and the catalog does not."""
        for match in find_terms(tokens, self._catalog):
            if (
                names := {term.relation for term in match.complete_terms}
                - self._catalog.trained_relations.keys()
            ):
                return self._catalog.relations[names.pop()] if len(names) == 1 else None
        return None

    def _has_term(self, tokens: Tokens, relation_name: str) -> bool:
        return any(relation_name in match.relations for match in find_terms(tokens, self._catalog))

    def _guess_kind(self, tokens: Tokens, relation: Relation) -> QuestionKind:
        is_knowledge = (
            self._has_term(tokens, relation.name) or bool(relation.cues)
        ) and not relation.entry.visible
        return QuestionKind.KNOWLEDGE if is_knowledge else QuestionKind.UNKNOWN

    def _validate_names(self, tokens: Tokens, relation: Relation) -> None:
        """Reject a name next to a word that may make it another entity, such as "type 1" or "disease"."""
        term_tokens = {  # "stem" is a term in "stem from", but not in "the brain stem"
            token
            for match in find_terms(tokens, self._catalog)
            for token in match.tokens
            if match.complete_terms or token.text.endswith("ed")
        }
        verbs = {phrase[-2] for phrase in find_phrases("verb_phrase", tokens)}
        safe_tokens = {token for phrase in find_phrases("formulation_phrase", tokens) for token in phrase}

        def is_modifier(token: Token, following: Tokens, is_before: bool) -> bool:
            """`token` is next to a mask, and `following` has the token after both, if there is one."""
            text = self._question[token.start : token.end]
            if token.is_mask:
                return True
            if text.lower() == "i" and not is_before:  # "type I", but not "how much X I can take"
                return not any(t.is_a("auxiliary") for t in following)
            if text.lower() == "a" and not is_before:  # "hepatitis A", but not "Is gout a disease?"
                precedes_noun = any(
                    t.is_mask or t.is_a("filler") or (t.is_content and not t.text.endswith("ed"))
                    for t in following
                )
                return not (text == "a" and precedes_noun and any(t.text in ("is", "are") for t in tokens))
            if token.is_a("name_adjective"):  # but not "X's common side effects" or "Is X serious?"
                is_predicate = not following and is_yes_no(tokens)
                return is_before or not (is_predicate or term_tokens.intersection(following))
            if token in term_tokens or not token.is_content or token.is_a("negation", "formulation"):
                return False
            if token.is_a("qualifier"):  # "the maximum X dose"
                return term_tokens.isdisjoint(following)
            if token.is_a("generic") and is_before:  # "the disease X", but not "drug hepatitis"
                return not any(
                    t.is_a("article", "question", "request") for t in tokens[: tokens.index(token)][-1:]
                )
            if token.is_a("generic"):  # "X patients", but not "X disease"
                return not token.is_a("person", "drug")
            is_past = token.text.endswith("ed") or token.text in load_language()["irregular_forms"]
            is_participle = is_past and not is_before and (not following or following[0].text == "to")
            is_verb = token in verbs or is_participle or stem_word(token.text) in relation.neighbor_stems
            return not (
                is_verb
                or token in safe_tokens
                or token.is_a("condition_preposition", "condition_conjunction")
            )

        for mask in list_masks(tokens):
            index = tokens.index(mask)
            before, after = tokens[max(index - 1, 0) : index], tokens[index + 1 : index + 2]
            modifiers = [token for token in before if is_modifier(token, after, True)]
            modifiers += [
                token for token in after if is_modifier(token, tokens[index + 2 : index + 3], False)
            ]
            if modifiers:
                raise UnreadableError(f"The graph has no entity named {self._quote([mask, *modifiers])!r}.")

    def _list_unknown_words(self, tokens: Tokens, known_stems: frozenset[str]) -> Tokens:
        return [
            t
            for t in tokens
            if t.is_content and not t.is_a("generic") and stem_word(t.text) not in known_stems
        ]

    def _validate_negations(self, tokens: Tokens, relation: Relation) -> None:
        negations = list_negations(mask_words(tokens))
        if len(negations) > 1 or not relation.negations.issuperset(negations):
            raise UnreadableError("The question is negated, and the absence of a triple proves nothing.")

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

    def _select_direction(self, tokens: Tokens, relation: Relation) -> Direction:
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
