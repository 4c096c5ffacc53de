"""Read the relation catalog, and match its entries to the relations of a graph."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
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


def normalize_spellings(names: Iterable[str]) -> list[str]:
    """Return the keys of relation names, so that "hasSymptom", "HAS_SYMPTOM" and "symptom" are equal."""
    spaced_names = (re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", name) for name in names)
    return [NAME_PREFIX_PATTERN.sub("", key) for key in normalize_names(spaced_names)]


def list_spellings(name: str, entry: RelationEntry) -> list[tuple[str, bool | None]]:
    """Return each name of the relation in graphs and whether it is inverse, by rising priority."""
    ranked_spellings: list[tuple[int, str, bool | None]] = [(0, name, False)]
    for kind, term, is_inverse in entry.iter_terms():
        forms = inflect_term(term)
        if kind == "nouns":
            ranked_spellings += [(1, forms["nouns"], is_inverse), (3, term, is_inverse)]
            ranked_spellings += [(1, f"{term} {word}", not is_inverse) for word in ("of", "for")]
        elif kind == "verbs":
            # "causes" is the verb rather than the plural noun, and "cause" is the noun.
            ranked_spellings += [(1, term, is_inverse), (2, forms["verbs"], is_inverse)]
            ranked_spellings += [(1, f"{forms['verbed']} {word}", not is_inverse) for word in ("by", "with")]
        else:
            ranked_spellings.append((3, term, is_inverse))
    ranked_spellings += [(4, spelling, False) for spelling in entry.spellings]
    ranked_spellings += [(4, spelling, True) for spelling in entry.inverse_spellings]
    ranked_spellings += [(5, spelling, None) for spelling in entry.unoriented_spellings]
    return [item[1:] for item in sorted(ranked_spellings, key=lambda item: item[0])]


def index_spellings(relations: Mapping[str, Relation]) -> dict[str, dict[str, bool | None]]:
    """Map each normalized spelling to the names of its entries, and whether it is inverse to each."""
    rows = [
        (spelling, name, is_inverse)
        for name, relation in relations.items()
        if name not in (ANY, IMAGE, OTHER)
        for spelling, is_inverse in list_spellings(name, relation.entry)
    ]
    index: dict[str, dict[str, bool | None]] = defaultdict(dict)
    for key, (_, name, is_inverse) in zip(normalize_spellings(row[0] for row in rows), rows, strict=True):
        index[key][name] = is_inverse
    return dict(index)


def infer_entry(spelling: str) -> RelationEntry:
    """Return an entry whose terms are the normalized `spelling`, in each part of speech that it may have."""
    words = spelling.split()
    has_preposition = len(words) > 1 and is_in_class(words[-1], "function")
    verb_index = -1 if words[-1].endswith("s") and not words[0].endswith("s") else 0
    is_verb = re.search(r"[^su]s$", words[verb_index]) is not None
    if is_verb:
        words[verb_index] = re.sub(r"(?<=ss|ch|sh)es$|s$", "", re.sub(r"ies$", "y", words[verb_index]))
    terms = {"verbs": (" ".join(words),)} if is_verb else {}
    if not has_preposition:
        return RelationEntry.model_validate(terms | {"nouns": (spelling,)})
    if not is_verb and len(words) == 2 and words[0].endswith("ed") and words[1] == "by":
        return RelationEntry(inverse_verbs=(words[0].removesuffix("ed"),), phrases=(spelling,))
    if not is_verb and words[-1] in ("of", "for") and not words[-2].endswith("ed"):
        return RelationEntry(inverse_nouns=(" ".join(words[:-1]),), phrases=(spelling,))
    return RelationEntry.model_validate(terms or {"phrases": (spelling,)})


class Term(NamedTuple):
    """A phrase that names a relation."""

    relation: str
    is_noun: bool
    preposition: str  # the function word that ends it, or ""


class Catalog:
    """The default relations, extended by the user's, and matched to a graph.

    Attributes:
        trained_relations: The entries that the relation classifier chooses from.
        relations: Those, and an entry for each relation of the graph that none of them spells.
        graph_relations: The graph's relations for each entry.
    """

    def __init__(self, graph_relations: Iterable[str], user_entries: Mapping[str, RelationEntry]) -> None:
        self.trained_relations = dict(load_default_relations())
        for name, entry in user_entries.items():
            self._add_user_entry(name, entry)
        self.relations = dict(self.trained_relations)
        self.graph_relations: dict[str, list[GraphRelation]] = defaultdict(list)
        spellings, names = index_spellings(self.relations), list(graph_relations)
        for name, key in zip(names, normalize_spellings(names), strict=True):
            if key and key not in spellings:
                self.relations[name] = Relation(name, infer_entry(key))
                spellings |= {key: {name: False}}
            for entry_name, is_inverse in spellings.get(key, {}).items():
                is_symmetric = self.relations[entry_name].entry.symmetric
                self.graph_relations[entry_name].append(
                    GraphRelation(name, None if is_symmetric else is_inverse)
                )
            self.graph_relations[ANY].append(GraphRelation(name, None))
        self.terms = self._index_terms()
        self.max_term_length = max(map(len, self.terms))
        self.cues = frozenset().union(*(relation.cues for relation in self.trained_relations.values()))
        for name, entry in user_entries.items():
            if (
                unknown := {*entry.fallbacks, *entry.inverse_fallbacks, *entry.opposites, *entry.related}
                - self.relations.keys()
            ):
                raise InputError(f"The relation {name!r} refers to {min(unknown)!r}, which has no entry.")

    def _add_user_entry(self, name: str, entry: RelationEntry) -> None:
        """Extend the entry that spells `name`, or add one. HEAD is always the head of `name`."""
        key = normalize_spellings([name])[0]
        matches = {name: False} if name in self.trained_relations else None
        matches = matches or index_spellings(self.trained_relations).get(key)  # type: ignore[assignment]
        if not matches:
            self.trained_relations[name] = Relation(name, infer_entry(key).merge_entry(entry))
            return
        for entry_name, is_inverse in matches.items():
            fields = entry.model_dump(exclude_unset=True)
            if is_inverse:
                fields = {invert_field(field): value for field, value in fields.items()}
                fields["questions"] = tuple(map(swap_placeholders, entry.questions))
            merged_entry = self.trained_relations[entry_name].entry.merge_entry(RelationEntry(**fields))
            self.trained_relations[entry_name] = Relation(entry_name, merged_entry)

    def _index_terms(self) -> dict[tuple[str, ...], list[Term]]:
        """Index the terms by their stems, without leading and trailing function words."""
        rows = [
            (name, kind, term)
            for name, relation in self.relations.items()
            for kind, term, _ in relation.entry.iter_terms()
        ]
        terms = defaultdict(list)
        for (name, kind, _), text in zip(rows, normalize_names(row[2] for row in rows), strict=True):
            words = text.split()
            if stems := tuple(stem_word(word) for word in words if not is_in_class(word, "function")):
                preposition = words[-1] if is_in_class(words[-1], "function") else ""
                terms[stems].append(Term(name, kind == "nouns", preposition))
        return dict(terms)

    @cached_property
    def words(self) -> list[str]:
        """The distinct words of all examples, sorted."""
        relations = self.trained_relations.values()
        return sorted(
            {word for relation in relations for example in relation.examples for word in example.words}
        )

    @cached_property
    def stems(self) -> frozenset[str]:
        """The stems of all examples and terms."""
        return frozenset(map(stem_word, self.words)).union(*self.terms)


def invert_field(field: str) -> str:
    """Return the field of `RelationEntry` that has the same meaning for the inverse relation."""
    candidates = (
        f"inverse_{field}",
        field.removeprefix("inverse_") if field.startswith("inverse_") else "",
        {"head_type": "tail_type", "tail_type": "head_type"}.get(field, field),
    )
    return next(candidate for candidate in candidates if candidate in RelationEntry.model_fields)
