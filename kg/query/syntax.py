"""Find the structure of a question: relation terms, coordination, clauses, conditions and nested phrases."""

from collections.abc import Iterator
from dataclasses import replace
from difflib import get_close_matches
from itertools import groupby, pairwise
from typing import NamedTuple

from .catalog import Catalog, Term
from .language import MASK, load_language, stem_word
from .tokens import (
    COMMA,
    PERIOD,
    PUNCTUATION,
    Token,
    Tokens,
    create_tokens,
    find_phrases,
    list_masks,
    list_words,
    remove_phrases,
    replace_phrase,
)

MIN_CORRECTED_LENGTH = 7
MIN_SPELLING_SIMILARITY = 0.87
COORDINATION_PATTERN = (
    r"{entity}(?: ,(?: {article})? {entity})*(?: ,)? {conjunction}(?: of| for| in)?(?: {article})? {entity}"
)


class TermMatch(NamedTuple):
    tokens: Tokens
    terms: list[Term]
    complete_terms: list[Term]  # those whose preposition the question has, or replaces with "where"

    @property
    def relations(self) -> set[str]:
        return {term.relation for term in self.terms}


def find_terms(tokens: Tokens, catalog: Catalog) -> list[TermMatch]:
    """Return the longest match of a relation's term at each position. Function words may be inside one."""
    words = [token for token in tokens if token.is_a("conjunction") or not token.is_a("function")]
    stems, matches, start = [stem_word(token.text) for token in words], [], 0
    texts = {"", *list_words(tokens)}
    is_adverbial = any(token.is_a("adverbial_question") for token in tokens)
    while start < len(words):
        for end in range(min(len(words), start + catalog.max_term_length), start, -1):
            if terms := catalog.terms.get(tuple(stems[start:end])):
                phrase = tokens[tokens.index(words[start]) : tokens.index(words[end - 1]) + 1]
                complete_terms = [term for term in terms if term.preposition in texts]
                matches.append(TermMatch(phrase, terms, complete_terms or (terms if is_adverbial else [])))
                start = end - 1
                break
        start += 1
    return matches


def correct_spelling(tokens: Tokens, catalog: Catalog) -> Tokens:
    """Replace each long unknown word with a close word of the catalog, such as "treament" with "treatment".

    Both must start alike, since a prefix can reverse a meaning. Names are never corrected.
    """

    def correct_token(token: Token) -> Token:
        if (
            len(token.text) < MIN_CORRECTED_LENGTH
            or not token.is_content
            or stem_word(token.text) in catalog.stems
        ):
            return token
        words = [
            word
            for word in catalog.words
            if word[:2] == token.text[:2] and abs(len(word) - len(token.text)) < 2
        ]
        matches = get_close_matches(token.text, words, 1, MIN_SPELLING_SIMILARITY)
        return replace(token, text=matches[0]) if matches else token

    return list(map(correct_token, tokens))


def merge_coordinated_entities(tokens: Tokens) -> Tokens:
    """Replace "X, Y and Z" with one mask, and "X (Y)" too if both name the same entity."""
    for phrase in find_phrases("{entity} {entity}", tokens):
        if set(phrase[0].entities[0].keys) & set(phrase[1].entities[0].keys):
            tokens = replace_phrase(tokens, phrase, [replace(phrase[0], end=phrase[1].end)])
    for phrase in find_phrases(COORDINATION_PATTERN, tokens):
        entities = tuple(dict.fromkeys(entity for token in phrase for entity in token.entities))
        is_disjunction = any(token.is_a("conjunction") and token.text != "and" for token in phrase)
        tokens = replace_phrase(
            tokens, phrase, [Token(MASK, phrase[0].start, phrase[-1].end, entities, is_disjunction)]
        )
    return tokens


def is_yes_no(tokens: Tokens) -> bool:
    return tokens[0].is_a("auxiliary")


def find_result_type(tokens: Tokens) -> str | None:
    """Return the entity type that a question such as "Which drug causes X?" asks for."""
    for name, nouns in load_language()["type_nouns"].items():
        if find_phrases(f"^(?:which|what) (?:{'|'.join(nouns.split())})s?", tokens):
            return name
    return None


def starts_question(tokens: Tokens) -> bool:
    first, second = [*tokens, *tokens][:2]
    is_fronted = first.is_a("function") and not first.is_a("conjunction") and second.text in ("which", "what")
    return first.is_a("question", "auxiliary", "request") or is_fronted


def split_clauses(tokens: Tokens) -> tuple[list[Tokens], list[Tokens]]:
    """Return the questions in `tokens`, and the statements around them.

    A question without an entity takes the one before it, in place of its pronoun.
    """
    segments: list[Tokens] = [[]]
    for index, token in enumerate(tokens):
        rest = tokens[index + 1 :]
        is_boundary = token.text in (COMMA, "and") and rest and starts_question(rest)
        if token.text == PERIOD or is_boundary:
            segments.append([])
        elif index == 1 and tokens[0].is_mask and token.is_a("question"):  # "X what are the side effects"
            segments.append([token])
        else:
            segments[-1].append(token)
    segments = [
        segment
        for segment in segments
        if any(token.is_mask or token.is_content or token.is_a("question") for token in segment)
    ]
    questions = [segment for segment in segments if starts_question(segment)]
    statements = [segment for segment in segments if not starts_question(segment)]
    if not questions:
        return [tokens], []
    for index, question in enumerate(questions):
        antecedents = list_masks(
            token for segment in segments[: segments.index(question)] for token in segment
        )
        if list_masks(question) or len(antecedents) != 1:
            continue
        statement = next((statement for statement in statements if antecedents[0] in statement), [])
        if statement and not ends_with_whole_name(statement):
            continue
        pronouns = [token for token in question if token.is_a("pronoun")]
        if pronouns:
            questions[index] = replace_phrase(question, pronouns[-1:], antecedents)
        elif statement and statement[0].is_a("condition_preposition"):  # "In gout, what is contraindicated?"
            questions[index] = question + statement
        else:
            questions[index] = [*question, *create_tokens("for", antecedents), *antecedents]
        if not any(token.is_content and not token.is_a("generic", "possession") for token in statement):
            statements = [other for other in statements if other is not statement]
    return questions, statements


def ends_with_whole_name(statement: Tokens) -> bool:
    """Return whether `statement` is affirmative, and ends with a mask that no word can modify."""
    has_modifier = any(
        token.is_content and not token.is_a("generic", "possession") for token in statement[-2:]
    )
    is_qualified = any(token.text in ("of", "from", "by") for token in statement[-2:])
    is_negated = any(token.is_a("negation") for token in statement)
    return statement[-1].is_mask and not (has_modifier or is_qualified or is_negated)


def distribute_terms(tokens: Tokens, catalog: Catalog) -> list[Tokens]:
    """Split "the causes, symptoms and treatment of X" into a question for each relation."""
    chain: list[TermMatch] = []
    for first, second in pairwise(find_terms(tokens, catalog)):
        between = tokens[tokens.index(first.tokens[-1]) + 1 : tokens.index(second.tokens[0])]
        connectors = [token for token in between if not token.is_a("article", "filler")]
        if connectors and all(token.text == COMMA or token.is_a("conjunction") for token in connectors):
            chain += [second] if chain else [first, second]
        elif chain:
            break
    if not chain:
        return [tokens]
    phrase = tokens[tokens.index(chain[0].tokens[0]) : tokens.index(chain[-1].tokens[-1]) + 1]
    return [replace_phrase(tokens, phrase, match.tokens) for match in chain]


def split_predicates(tokens: Tokens) -> list[Tokens]:
    """Split "Which drug treats X and causes Y" into two questions with the same subject."""
    subjects = find_phrases("^(?:which|what)(?: {generic})?", tokens)
    joints = find_phrases("{entity} and(?: also)?", tokens)
    if not subjects or len(joints) != 1:
        return [tokens]
    first, second = tokens[: tokens.index(joints[0][0]) + 1], tokens[tokens.index(joints[0][-1]) + 1 :]
    is_predicate = list_masks(second) and not second[0].is_a("article") and not second[0].is_mask
    return [first, subjects[0] + second] if is_predicate else [tokens]


def find_conditions(tokens: Tokens, catalog: Catalog) -> list[Tokens]:
    """Return the phrases that could be dropped without changing the subject or the relation."""
    masks = list_masks(tokens)
    subject_index = tokens.index(masks[0]) if masks else len(tokens)
    term_starts = {match.tokens[0] for match in find_terms(tokens, catalog)}

    def ends_phrase(token: Token) -> bool:
        is_marker = token.is_a("condition_preposition", "condition_conjunction", "restrictive_preposition")
        is_verb = token in term_starts or token.is_a("auxiliary") or stem_word(token.text) in catalog.cues
        return (
            is_marker
            or is_verb
            or token.is_a("question", "negation")
            or token.text in (*PUNCTUATION, "that", "to")
        )

    conditions: list[Tokens] = []
    end = 0
    for start, marker in enumerate(tokens):
        if start < end:
            continue
        if start > subject_index and marker.is_a("condition_conjunction"):
            conditions.append(tokens[start:])
            break
        continues_condition = bool(conditions) and conditions[-1][-1] is tokens[start - 1]
        if not (marker.is_a("condition_preposition") or (continues_condition and marker.text == "of")):
            continue
        end = next(
            (index for index in range(start + 1, len(tokens)) if ends_phrase(tokens[index])), len(tokens)
        )
        phrase = tokens[start:end]
        if (
            start < subject_index
        ):  # "the treatment for pain in X" has no condition, but "for a child with X" has
            is_condition = end <= subject_index and any(token.is_a("population") for token in phrase)
        else:
            is_condition = not (start == subject_index + 1 and marker.is_a("restrictive_preposition"))
        if is_condition and continues_condition:
            conditions[-1] = conditions[-1] + phrase
        elif is_condition and len(phrase) > 1:
            conditions.append(phrase)
    return conditions


def list_content_runs(tokens: Tokens, catalog: Catalog) -> list[Tokens]:
    """Return the runs of words that could name an entity which the graph lacks, the least familiar first."""
    words = remove_phrases(tokens, [match.tokens for match in find_terms(tokens, catalog)])
    runs = []
    for is_name, group in groupby(tokens, lambda t: t in words and t.is_content and not t.is_a("negation")):
        run = list(group)
        if is_name and not all(token.is_a("generic") for token in run):
            runs += [run, run[:-1], run[1:]] if len(run) > 1 else [run]
    return sorted(runs, key=lambda run: all(stem_word(token.text) in catalog.stems for token in run))


def iter_nested_phrases(tokens: Tokens, catalog: Catalog) -> Iterator[tuple[Tokens, Tokens]]:
    """Yield each noun phrase that describes entities by a relation, and the question that it answers."""
    matches = find_terms(tokens, catalog)
    for match in matches:
        start, end = tokens.index(match.tokens[0]), tokens.index(match.tokens[-1]) + 1
        if start == 0 or not any(term.is_noun for term in match.terms):
            continue
        prefix = create_tokens("what is the", match.tokens) + match.tokens + create_tokens("of", match.tokens)
        is_only_noun = all(term.is_noun for term in match.terms)
        if (
            is_only_noun
            and tokens[start - 1].is_mask
            and not tokens[0].is_a("auxiliary")
            and (
                not tokens[start - 2].is_content
                or any(tokens[start - 2] in other.tokens for other in matches)
            )
        ):
            yield tokens[start - 1 : end], [*prefix, tokens[start - 1]]  # "X's treatment"
        elif not tokens[start - 1].is_content and not tokens[start - 1].is_a("question"):
            for tail in find_phrases("^(?:of|for|to)(?: {article})? {entity}", tokens[end:]):
                yield match.tokens + tail, [*prefix, tail[-1]]
    for head in find_phrases("relative_phrase", tokens):
        start, end = tokens.index(head[0]), tokens.index(head[-1]) + 1
        rest = tokens[end:]
        if start == 0 or tokens[start - 1].is_a("question") or not (masks := list_masks(rest)):
            continue
        noun = [token for token in head if token.is_a("generic")]
        has_modifier = head[0] is noun[0] and tokens[start - 1].is_content  # "an unsafe drug for X"
        if noun[0].is_a("person") or has_modifier:
            continue
        clause = rest[: rest.index(masks[0]) + 1]
        if any(token.is_content or token.text == "for" for token in clause):  # "the drug that treats X"
            auxiliary = "" if len(head) > len(noun) and head[-1] is not noun[-1] else "is"
        elif verb := next(
            (match.tokens for match in matches if match.tokens[0] in rest[len(clause) :][:1]), None
        ):
            clause, auxiliary = clause + verb, "does"  # "the disease that X causes"
        else:
            continue
        yield head + clause, create_tokens("which", head) + noun + create_tokens(auxiliary, head) + clause
