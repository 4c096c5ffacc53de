"""Read relation entries, from the shipped catalog or a user's file, with their terms and examples."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, BeforeValidator, TypeAdapter, ValidationError, field_validator
from ruamel.yaml import YAML, YAMLError

from ..errors import InputError
from ..files import read_lines
from ..triples.names import normalize_names
from .language import MASK, SECOND_MASK, add_ed, add_s, is_in_class, load_language, stem_word

CATALOG_FILE = Path(__file__).with_name("relations.yaml")
ANY, IMAGE, OTHER, ALIAS, DEFINITION = "any", "image", "other", "alias", "definition"
PLACEHOLDER_PATTERN = re.compile(r"\b(HEAD|TAIL)\b")
TERM_KINDS = ("nouns", "verbs", "phrases")
CLASSIFIER_TEMPLATE_COUNT = 3
# These start a relation's name without changing its meaning, as in "has_symptom" and "may_treat".
NAME_PREFIX_PATTERN = re.compile(r"^(?:(?:has|have|is|are|may|can|be) )+(?=\w\w)")

Lines = Annotated[
    tuple[str, ...], BeforeValidator(lambda value: value.splitlines() if isinstance(value, str) else value)
]


class RelationEntry(BaseModel, extra="forbid", frozen=True):
    """An entry of a relations file. An `inverse_` field is the same with head and tail exchanged."""

    questions: Lines = ()
    nouns: Lines = ()  # the tail is the head's <noun>
    verbs: Lines = ()  # the head <verb>s the tail
    phrases: Lines = ()  # the head is <phrase> the tail
    spellings: Lines = ()  # names of the relation in graphs, besides the terms above
    fallbacks: Lines = ()  # relations that answer the question if the entity has no triple of this one
    inverse_nouns: Lines = ()
    inverse_verbs: Lines = ()
    inverse_phrases: Lines = ()
    inverse_spellings: Lines = ()
    inverse_fallbacks: Lines = ()
    unoriented_spellings: Lines = ()  # names that graphs use in either direction
    opposites: Lines = ()  # relations whose triple answers a yes/no question about this one with "no"
    related: Lines = ()  # relations whose triple bears on such a question, and is reported by name
    cues: Lines = ()  # a question must have one of these words
    symmetric: bool = False
    descriptive: bool = (
        False  # the tail is a description, so a question may have words that it does not consider
    )
    visible: bool = False  # an image can show it
    head_type: str | None = None
    tail_type: str | None = None

    @field_validator("questions")
    @classmethod
    def _drop_blank_lines(cls, questions: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(filter(str.strip, questions))

    def iter_terms(self) -> Iterator[tuple[str, str, bool]]:
        """Yield the kind and the text of each term, and whether it is inverse."""
        for kind in TERM_KINDS:
            yield from ((kind, term, False) for term in getattr(self, kind))
            yield from ((kind, term, True) for term in getattr(self, f"inverse_{kind}"))

    def merge_entry(self, other: RelationEntry) -> RelationEntry:
        """Return this entry with the lists of `other` appended, and its other fields overriding."""
        updates = other.model_dump(exclude_unset=True)
        lists = {
            key: getattr(self, key) + value for key, value in updates.items() if isinstance(value, tuple)
        }
        return self.model_copy(update=updates | lists)


class Example(NamedTuple):
    """The words of a question, whose first entity is `MASK` and whose second is `SECOND_MASK`."""

    words: tuple[str, ...]
    is_forward: bool  # the first entity is the head


class GraphRelation(NamedTuple):
    """A relation as a graph spells it."""

    name: str
    is_inverse: bool | None  # relative to its catalog entry; None if the graph may use either direction


@dataclass(frozen=True)
class Relation:
    """A catalog entry, with the statistics of its examples."""

    name: str
    entry: RelationEntry

    def create_examples(self, template_count: int | None = None) -> list[Example]:
        """Return the entry's questions, and the first `template_count` templates for each of its terms."""
        questions = list(self.entry.questions)
        for kind, term, is_inverse in self.entry.iter_terms():
            for template in load_language()["templates"][kind].splitlines()[:template_count]:
                question = template.format_map(inflect_term(term))
                questions.append(swap_placeholders(question) if is_inverse else question)
        return parse_examples(questions)

    @cached_property
    def all_examples(self) -> list[Example]:
        return self.create_examples()

    @cached_property
    def examples(self) -> list[Example]:
        return self.create_examples(CLASSIFIER_TEMPLATE_COUNT)

    @cached_property
    def stems(self) -> frozenset[str]:
        return frozenset(stem_word(word) for example in self.examples for word in example.words)

    @cached_property
    def term_stems(self) -> frozenset[str]:
        words = " ".join(normalize_names(term for _, term, _ in self.entry.iter_terms())).split()
        return frozenset(stem_word(word) for word in words if not is_in_class(word, "function"))

    @cached_property
    def cues(self) -> frozenset[str]:
        return frozenset(map(stem_word, normalize_names(self.entry.cues)))

    def is_eligible(self, words: Sequence[str], stems: set[str]) -> bool:
        """Return whether a question has one of the relation's cues, and starts with "why" only if one may."""
        accepts_why = words[:1] != ("why",) or any(example.words[0] == "why" for example in self.examples)
        return accepts_why and (not self.cues or not self.cues.isdisjoint(stems))

    def get_type(self, is_head: bool) -> str | None:
        return self.entry.head_type if is_head else self.entry.tail_type

    @cached_property
    def neighbor_stems(self) -> frozenset[str]:
        """The stems that an example has next to an entity."""
        return frozenset(
            stem_word(word)
            for example in self.examples
            for pair in pairwise(example.words)
            if MASK in pair or SECOND_MASK in pair
            for word in pair
        )

    @cached_property
    def question_words(self) -> frozenset[tuple[str, bool]]:
        """Each question word of the examples with their direction. "Why" does not ask what "how" does."""
        return frozenset(
            (word, example.is_forward or self.entry.symmetric)
            for example in self.all_examples
            for word in example.words
            if is_in_class(word, "adverbial_question")
        )

    @cached_property
    def negations(self) -> frozenset[tuple[bool, str]]:
        return frozenset(key for example in self.examples for key in list_negations(example.words))


def list_negations(words: Sequence[str]) -> list[tuple[bool, str]]:
    """For each negation, return whether it is an obligation, and the stem of the word that it negates.

    These tell "should not be used" from both "is not used" and "should not be avoided".
    """
    return [
        (
            any(is_in_class(previous, "modal") for previous in words[:index])
            or "to" in words[index + 1 : index + 2],
            next((stem_word(w) for w in words[index + 1 :] if not is_in_class(w, "function", "generic")), ""),
        )
        for index, word in enumerate(words)
        if is_in_class(word, "negation")
    ]


def inflect_term(term: str) -> dict[str, str]:
    """Return the values of the templates' fields for `term`."""
    first, *rest = term.split()
    stranded, _, last = term.rpartition(" ")
    return {
        "noun": term,
        "nouns": term if term.endswith("s") and not term.endswith("ss") else add_s(term),
        "verb": term,
        "verbs": " ".join([add_s(first), *rest]),
        "verbed": " ".join([add_ed(first), *rest]),
        "verbing": " ".join([first.removesuffix("e") + "ing", *rest]),
        "phrase": term,
        "stranded": stranded,
        "preposition": last,
    }


def swap_placeholders(question: str) -> str:
    return PLACEHOLDER_PATTERN.sub(lambda match: "TAIL" if match[0] == "HEAD" else "HEAD", question)


def parse_examples(questions: Sequence[str]) -> list[Example]:
    marked_questions = (PLACEHOLDER_PATTERN.sub(r"placeholder\1", question) for question in questions)
    examples = []
    for text in normalize_names(marked_questions):
        words = text.replace("cannot", "can not").split()
        placeholders = [word for word in words if word in ("placeholderhead", "placeholdertail")]
        masks = dict(zip(dict.fromkeys(placeholders), (MASK, SECOND_MASK), strict=False))
        is_forward = placeholders[:1] != ["placeholdertail"]
        examples.append(Example(tuple(masks.get(word, word) for word in words), is_forward))
    return examples


def parse_relations(content: Any, location: str) -> dict[str, RelationEntry]:
    """Validate the content of a relations file, in which a list is short for `questions`.

    Raises:
        InputError: If it is invalid. The message starts with `location`.
    """
    if not isinstance(content, Mapping):
        raise InputError(f"{location}: expected a mapping from each relation to its example questions.")
    content = {name: {"questions": v} if isinstance(v, list | str) else v for name, v in content.items()}
    try:
        return TypeAdapter(dict[str, RelationEntry]).validate_python(content)
    except ValidationError as error:
        first_error = error.errors()[0]
        raise InputError(
            f"{location}: {'.'.join(map(str, first_error['loc']))}: {first_error['msg']}."
        ) from None


def read_relations(path: Path) -> dict[str, RelationEntry]:
    """Read a user's relations file. A model can save each entry with `model_dump(exclude_unset=True)`.

    Raises:
        InputError: If the file is invalid, or a question has no placeholder.
    """
    try:
        entries = parse_relations(YAML(typ="safe").load("\n".join(read_lines(path))), str(path))
    except YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from None
    for name, entry in entries.items():
        for question in entry.questions:
            if name not in (IMAGE, OTHER) and not PLACEHOLDER_PATTERN.search(question):
                raise InputError(
                    f"{path}: {name}: {question[:80]!r} has no entity. Write HEAD or TAIL for its name."
                )
        if not all(normalize_names([name, *(term for _, term, _ in entry.iter_terms())])):
            raise InputError(f"{path}: {name!r} or one of its terms has no word. Remove the empty value.")
    return entries


@cache
def load_default_relations() -> dict[str, Relation]:
    entries = parse_relations(YAML(typ="safe").load(CATALOG_FILE), str(CATALOG_FILE))
    return {name: Relation(name, entry) for name, entry in entries.items()}
