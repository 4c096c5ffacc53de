"""Reject a reading that ignores a part of a name, a negation, or a word that changes the question."""

from .catalog import Catalog
from .language import load_language, stem_word
from .parse import UnreadableError
from .relations import Relation, list_negations
from .syntax import find_terms, is_yes_no
from .tokens import Token, Tokens, find_phrases, list_masks, mask_words, quote_phrase


def validate_names(question: str, tokens: Tokens, relation: Relation, catalog: Catalog) -> None:
    """Reject a name next to a word that may make it another entity, such as "type 1" or "disease"."""
    term_tokens = {  # "stem" is a term in "stem from", but not in "the brain stem"
        token
        for match in find_terms(tokens, catalog)
        for token in match.tokens
        if match.complete_terms or token.text.endswith("ed")
    }
    verbs = {phrase[-2] for phrase in find_phrases("verb_phrase", tokens)}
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
