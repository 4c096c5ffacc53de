"""Read a question that selects entities of the image by a property: "Which organ stores urine?"."""

from collections.abc import Iterator
from contextlib import suppress

from .catalog import Catalog
from .clause_reader import ClauseReader
from .parse import IMAGE_REASON, Clause, QuestionKind, UnreadableError
from .syntax import find_terms
from .tokens import Tokens, find_phrases, list_masks


def read_selection(reader: ClauseReader, tokens: Tokens, catalog: Catalog) -> Clause:
    """Return the first reading whose relation the graph has, or else the first reading.

    "Absorbs nutrients" is the relation `absorption` only in a graph that has it. Otherwise it is a function.
    """
    predicate = tokens[len(find_phrases("image_selection", tokens)[0]) :]
    if find_phrases("identification_phrase", predicate) or any(token.is_a("negation") for token in tokens):
        raise UnreadableError(IMAGE_REASON, QuestionKind.IMAGE)
    candidates = [tokens] if list_masks(tokens) else []
    descriptions = reversed(list(iter_descriptions(predicate, catalog)))
    candidates += [reader.mask_unknown_entity(tokens, description) for description in descriptions]
    clauses = []
    for candidate in candidates:
        with suppress(UnreadableError):
            clause = reader.read_words(candidate)
            if catalog.relations[clause.step.relation].entry.visible:
                continue
            if catalog.is_in_graph(clause.step.relation):
                return clause
            clauses.append(clause)
    if not clauses:
        raise UnreadableError(IMAGE_REASON, QuestionKind.IMAGE)
    return clauses[0]


def iter_descriptions(predicate: Tokens, catalog: Catalog) -> Iterator[Tokens]:
    """Yield the suffixes of `predicate` that start at a leading term, or at the word after those terms."""
    term_tokens = {token for match in find_terms(predicate, catalog) for token in match.tokens}
    for index, token in enumerate(predicate):
        if token.is_mask or token.is_content:
            yield predicate[index:]
            if token not in term_tokens and token.text != "used":
                return
