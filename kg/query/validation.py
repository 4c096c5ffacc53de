"""Reject a reading that ignores a part of a name, a negation, or a word that changes the question."""

from itertools import dropwhile, pairwise

from .catalog import Catalog
from .language import load_language, stem_word
from .parse import UnreadableError
from .relations import Relation, list_negations
from .syntax import find_terms, is_yes_no
from .tokens import Token, Tokens, find_phrases, list_masks, mask_words, quote_phrase, remove_phrases


def validate_names(question: str, tokens: Tokens, relation: Relation, catalog: Catalog) -> None:
    """Reject a name next to a word that may make it another entity, such as "type 1" or "disease"."""
    term_tokens = {  # "stem" is a term in "stem from", but not in "the brain stem"
        token
        for match in find_terms(tokens, catalog)
        for token in match.tokens
        if match.complete_terms or token.text.endswith("ed")
    }
    verbs = {phrase[-2] for phrase in find_phrases("verb_phrase", tokens)}
    if relation.entry.head_type == "drug":  # "for adding X", but not "for relapsing polychondritis"
        verbs |= {phrase[1] for phrase in find_phrases(r"{function} \S+ing {entity}", tokens)}
    safe_tokens = {token for phrase in find_phrases("formulation_phrase", tokens) for token in phrase}

    def is_modifier(token: Token, following: Tokens, is_before: bool) -> bool:
        """`token` is next to a mask, and `following` has the token after both, if there is one."""
        text = question[token.start : token.end]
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
        if is_before and (token in verbs or token.is_a("possession")):
            return False
        if token.is_a("qualifier"):  # "the maximum X dose"
            return term_tokens.isdisjoint(following)
        if token.is_a("generic") and is_before:  # "the disease X", but not "drug hepatitis"
            return not any(
                t.is_a("article", "question", "request") or t.text in ("this", "my")
                for t in tokens[: tokens.index(token)][-1:]
            )
        if token.is_a("generic"):  # "X patients", but not "X disease"
            return not token.is_a("person", "drug")
        is_past = token.text.endswith("ed") or token.text in load_language()["irregular_forms"]
        is_participle = is_past and not is_before and (not following or following[0].text == "to")
        is_verb = is_participle or stem_word(token.text) in relation.neighbor_stems
        return not (
            is_verb or token in safe_tokens or token.is_a("condition_preposition", "condition_conjunction")
        )

    for mask in list_masks(tokens):
        index = tokens.index(mask)
        before, after = tokens[max(index - 1, 0) : index], tokens[index + 1 : index + 2]
        modifiers = [token for token in before if is_modifier(token, after, True)]
        modifiers += [token for token in after if is_modifier(token, tokens[index + 2 : index + 3], False)]
        if modifiers:
            name = quote_phrase(question, [mask, *modifiers])
            raise UnreadableError(f"The graph has no entity named {name!r}.")


def validate_negations(tokens: Tokens, relation: Relation) -> None:
    negations = list_negations(mask_words(tokens))
    if len(negations) > 1 or not relation.negations.issuperset(negations):
        raise UnreadableError("The question is negated, and the absence of a triple proves nothing.")


def list_unknown_words(tokens: Tokens, known_stems: frozenset[str]) -> Tokens:
    return [
        t for t in tokens if t.is_content and not t.is_a("generic") and stem_word(t.text) not in known_stems
    ]


def can_omit_words(unknown_words: Tokens, tokens: Tokens, relation: Relation, catalog: Catalog) -> bool:
    """Return whether `tokens` still ask for `relation` if `unknown_words` are not considered."""
    matches = [match for match in find_terms(tokens, catalog) if match.complete_terms]
    # A triple cannot confirm the adjective of "Is X a good treatment for Y?".
    term_starts = {m.tokens[0] for m in matches if relation.name in m.relations and not is_yes_no(tokens)}
    adjectives = [
        token
        for token, next_token in pairwise(tokens)
        if next_token in term_starts and token.is_a("term_adjective", "population")
    ]
    if not (unknown_words := remove_phrases(unknown_words, [adjectives])):
        return True
    if not relation.entry.descriptive:
        return False
    adjunct = find_adjunct(tokens)
    term_tokens = {token for match in matches for token in match.tokens if token not in adjunct}
    # Another word before a term may change its meaning: "the wrong dose".
    essential_tokens = term_tokens.union(
        *find_phrases("essential_phrase", tokens),
        (token for token, next_token in pairwise(tokens) if next_token in term_tokens),
    )
    has_evidence = (
        any(token.is_content and token not in unknown_words for token in tokens)
        or bool(find_phrases("verb_phrase", tokens))  # "How do I dilute X?"
        or (set(adjunct).issuperset(unknown_words) and not is_yes_no(tokens))  # "What does X do to the eye?"
    )
    return has_evidence and essential_tokens.isdisjoint(unknown_words)


def find_adjunct(tokens: Tokens) -> Tokens:
    """Return the tokens from the first preposition after the subject to the end."""
    rest = tokens[tokens.index(list_masks(tokens)[0]) :]
    return list(
        dropwhile(lambda token: not (token.is_a("condition_preposition") or token.text == "to"), rest)
    )
