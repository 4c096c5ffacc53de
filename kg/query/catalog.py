"""Match the relations of a graph to the entries of the catalog."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import NamedTuple

from ..errors import InputError
from ..triples.names import normalize_names
from .language import is_in_class, stem_word
from .relations import (
    ANY,
    IMAGE,
    NAME_PREFIX_PATTERN,
    OTHER,
    GraphRelation,
    Relation,
    RelationEntry,
    inflect_term,
    load_default_relations,
    swap_placeholders,
)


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

    def is_in_graph(self, name: str) -> bool:
        """Return whether the graph spells the entry `name` or one of its fallbacks."""
        entry = self.relations[name].entry
        return any(map(self.graph_relations.get, (name, *entry.fallbacks, *entry.inverse_fallbacks)))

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
