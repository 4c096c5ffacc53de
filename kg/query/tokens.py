"""Split a question into tokens, and edit lists of them. A token keeps its span in the question."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..triples.names import tokenize_name
from .answer import Direction
from .language import MASK, SECOND_MASK, find_spans, is_in_class, load_language

COMMA, PERIOD = ",", "."
PUNCTUATION = (COMMA, PERIOD)
SENTENCE_END_PATTERN = re.compile(r"[?!;\n]|\.\s")
CONTRACTED_IS_PATTERN = re.compile(r"\w['’]s", re.IGNORECASE)


class Entity(NamedTuple):
    """An entity of the graph, or words that should name one and do not."""

    name: str
    keys: tuple[str, ...]  # its keys in the store, with those of its aliases; empty if the graph lacks it


class Step(NamedTuple):
    relation: str  # an entry of the catalog
    direction: Direction
    result_type: str | None = None  # a key of `type_nouns` in language.yaml


@dataclass(frozen=True, eq=False)
class Token:
    """A word, a punctuation mark, or a `MASK` that stands for entities."""

    text: str
    start: int
    end: int
    entities: tuple[Entity, ...] = ()  # empty for a mask that refers to the image
    is_disjunction: bool = False  # the entities are joined by "or"
    step: Step | None = None  # the mask stands for the results of this lookup on `entities`

    @property
    def is_mask(self) -> bool:
        return self.text == MASK

    @property
    def is_content(self) -> bool:
        """Whether this is a word that may name an entity or a relation."""
        return self.text not in (MASK, *PUNCTUATION) and not is_in_class(self.text, "function", "filler")

    def is_a(self, *class_names: str) -> bool:
        return is_in_class(self.text, *class_names)


type Tokens = list[Token]


def tokenize_question(question: str) -> Tokens:
    """Return the words of `question`, and the commas and sentence boundaries between them."""
    tokens: Tokens = []
    for text, start, end in tokenize_name(question):
        gap = question[tokens[-1].end : start] if tokens else ""
        if SENTENCE_END_PATTERN.search(gap):
            tokens.append(Token(PERIOD, start, start))
        elif "," in gap or ":" in gap:
            tokens.append(Token(COMMA, start, start))
        elif gap.strip() == "&":
            tokens.append(Token("and", tokens[-1].end, start))
        tokens.append(Token(text, start, end))
        if is_in_class(text, "question", "pronoun") and CONTRACTED_IS_PATTERN.search(question[start:end]):
            tokens.append(Token("is", end, end))
    return tokens


def list_words(tokens: Iterable[Token]) -> list[str]:
    return [token.text for token in tokens]


def list_masks(tokens: Iterable[Token]) -> Tokens:
    return [token for token in tokens if token.is_mask]


def mask_words(tokens: Tokens) -> tuple[str, ...]:
    """Return the classifier's input: the words, with `SECOND_MASK` for each entity after the first."""
    later_masks = list_masks(tokens)[1:]
    return tuple(
        SECOND_MASK if token in later_masks else token.text
        for token in tokens
        if token.text not in PUNCTUATION
    )


def find_phrases(pattern: str, tokens: Tokens) -> list[Tokens]:
    """Return the tokens of each match of a pattern of `language.yaml`."""
    return [tokens[start:end] for start, end in find_spans(pattern, list_words(tokens))]


def remove_phrases(tokens: Tokens, phrases: Iterable[Tokens]) -> Tokens:
    removed_tokens = {token for phrase in phrases for token in phrase}
    return [token for token in tokens if token not in removed_tokens]


def replace_phrase(tokens: Tokens, phrase: Tokens, replacement: Sequence[Token]) -> Tokens:
    start = tokens.index(phrase[0])
    return [*tokens[:start], *replacement, *tokens[start + len(phrase) :]]


def create_tokens(text: str, phrase: Tokens) -> Tokens:
    """Return a token for each word of `text`, with the span of `phrase`."""
    return [Token(word, phrase[0].start, phrase[-1].end) for word in text.split()]


def apply_rewrites(tokens: Tokens) -> Tokens:
    for pattern, replacement in load_language()["rewrites"].items():
        for phrase in find_phrases(pattern, tokens):
            tokens = replace_phrase(tokens, phrase, create_tokens(replacement, phrase))
    return tokens


def quote_phrase(question: str, phrase: Tokens) -> str:
    """Return the text of `phrase` as the user wrote it."""
    words = [token for token in phrase if token.text not in PUNCTUATION]
    return question[min(token.start for token in words) : max(token.end for token in words)]
