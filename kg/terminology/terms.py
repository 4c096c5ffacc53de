"""Merge the equivalent terms of different ontologies into concepts."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import combinations

# OBO has no semantic types, so a term's type is derived from its id prefix.
ANATOMY_TYPE = "Anatomical Structure"
ONTOLOGY_TYPES = {
    "DOID": "Disease or Syndrome",
    "MONDO": "Disease or Syndrome",
    "HP": "Finding",
    "SYMP": "Sign or Symptom",
    "UBERON": ANATOMY_TYPE,
    "FMA": ANATOMY_TYPE,
}
CUI_PATTERN = re.compile(r"UMLS(?:_CUI)?:(C\d{7})\b")
# Matches the release suffix in SNOMEDCT_US_2015_03_01 or NCI2009_04D.
RELEASE_SUFFIX_PATTERN = re.compile(r"(_US)?(_?(19|20)\d\d\w*)?$")
NAMESPACE_ALIASES = {
    "MSH": "MESH",
    "NCI": "NCIT",
    "ORDO": "ORPHA",
    "ORPHANET": "ORPHA",
    "SCTID": "SNOMEDCT",
    "SNOMED_CT": "SNOMEDCT",
}
# Documents and classification codes are shared by distinct concepts. UMLS xrefs are kept in `Term.cuis`.
EXCLUDED_NAMESPACE_PATTERN = re.compile(r"ICD|UMLS|HTTP|URL|WIKIPEDIA|PMID|DOI$|ISBN")


@dataclass
class Term:
    """The union of all stanzas with one id. Subsets of an ontology repeat its terms."""

    id: str
    name: str
    definition: str | None = None
    synonyms: set[str] = field(default_factory=set)
    cuis: set[str] = field(default_factory=set)
    xrefs: set[tuple[str, str]] = field(default_factory=set)
    """(namespace, local id) pairs."""
    relationships: set[tuple[str, str]] = field(default_factory=set)
    """(relation id, target id) pairs."""

    @property
    def ontology(self) -> str:
        return self.id.partition(":")[0]

    @property
    def lowercase_names(self) -> set[str]:
        return {name.lower() for name in (self.name, *self.synonyms)}

    def add_xref(self, xref: str) -> None:
        if match := CUI_PATTERN.match(xref):
            self.cuis.add(match[1])
            return
        namespace, local_id = _parse_xref(xref)
        if local_id and not EXCLUDED_NAMESPACE_PATTERN.match(namespace):
            self.xrefs.add((namespace, local_id))


def assign_concept_ids(terms: list[Term]) -> dict[str, str]:
    """Map each term id to a concept id: a CUI if one of the concept's terms has one, or else a term id.

    Terms merge by CUI, then by the pairs of `_find_equivalent_pairs`. A concept never has two terms of one
    ontology, which prevents transitive merges of distinct concepts.
    """
    concept_ids = _assign_cuis(terms)
    terms_by_concept = defaultdict(list)
    for term in terms:
        terms_by_concept[concept_ids[term.id]].append(term)
    for pair in _find_equivalent_pairs(terms):
        # A concept id that is not a term id is a CUI, and takes precedence.
        kept_id, removed_id = sorted(
            (concept_ids[term.id] for term in pair), key=lambda concept: (concept in concept_ids, concept)
        )
        if _can_merge_terms(terms_by_concept[kept_id], terms_by_concept[removed_id]):
            concept_ids |= {term.id: kept_id for term in terms_by_concept[removed_id]}
            terms_by_concept[kept_id] += terms_by_concept.pop(removed_id)
    return concept_ids


def _assign_cuis(terms: list[Term]) -> dict[str, str]:
    """Map each term id to one of the term's CUIs, or to itself.

    A term with several CUIs merges by CUI with another ontology's term only if they share a name.
    """
    terms_by_cui = defaultdict(list)
    for term in terms:
        for cui in term.cuis:
            terms_by_cui[cui].append(term)

    def list_candidate_cuis(term: Term) -> list[str]:
        cuis = sorted(term.cuis)
        if len(cuis) == 1:
            return cuis
        external_terms = {
            cui: [other_term for other_term in terms_by_cui[cui] if other_term.ontology != term.ontology]
            for cui in cuis
        }
        name_matched_cuis = [
            cui
            for cui in cuis
            if any(term.lowercase_names & other_term.lowercase_names for other_term in external_terms[cui])
        ]
        return name_matched_cuis + [cui for cui in cuis if not external_terms[cui]]

    concept_ids = {}
    assigned_pairs = set()
    for term in sorted(terms, key=lambda term: len(term.cuis)):
        unassigned_cuis = (
            cui for cui in list_candidate_cuis(term) if (term.ontology, cui) not in assigned_pairs
        )
        concept_ids[term.id] = next(unassigned_cuis, term.id)
        assigned_pairs.add((term.ontology, concept_ids[term.id]))
    return concept_ids


def _find_equivalent_pairs(terms: list[Term]) -> Iterator[tuple[Term, Term]]:
    """Yield the pairs of terms with equal names or a shared xref, in descending merge priority."""
    yield from _pair_terms_by_key(terms, lambda term: [term.name.lower()])

    # A term's own id counts as an xref, so that an xref to another loaded term matches it.
    xref_pairs = _pair_terms_by_key(terms, lambda term: {_parse_xref(term.id), *term.xrefs})
    for first_term, second_term in xref_pairs:
        if first_term.lowercase_names & second_term.lowercase_names:
            yield first_term, second_term
    yield from _pair_terms_by_key(terms, _list_unambiguous_xrefs)


def _pair_terms_by_key[Key: (str, tuple[str, str])](
    terms: list[Term], list_keys: Callable[[Term], Iterable[Key]]
) -> Iterator[tuple[Term, Term]]:
    """Yield the pairs of terms that share a key that is unique within each term's ontology."""
    terms_by_key = defaultdict(list)
    for term in terms:
        for key in list_keys(term):
            terms_by_key[key].append(term)
    for key in sorted(key for key, group in terms_by_key.items() if len(group) > 1):
        term_counts = Counter(term.ontology for term in terms_by_key[key])
        yield from combinations((term for term in terms_by_key[key] if term_counts[term.ontology] == 1), 2)


def _list_unambiguous_xrefs(term: Term) -> set[tuple[str, str]]:
    """Return the id of `term`, and each of its xrefs whose namespace occurs only once in `term`."""
    xref_counts = Counter(namespace for namespace, _ in term.xrefs)
    return {_parse_xref(term.id), *(xref for xref in term.xrefs if xref_counts[xref[0]] == 1)}


def _can_merge_terms(first_terms: list[Term], second_terms: list[Term]) -> bool:
    """Return False if the lists share an ontology, or would merge anatomy with a finding or disease."""
    if {term.ontology for term in first_terms} & {term.ontology for term in second_terms}:
        return False
    # "Truncus arteriosus" is an embryonic structure in Uberon, and a malformation in HPO.
    types = {ONTOLOGY_TYPES.get(term.ontology) for term in first_terms + second_terms} - {None}
    return ANATOMY_TYPE not in types or len(types) == 1


def _parse_xref(xref: str) -> tuple[str, str]:
    """Split `xref` into a canonical namespace and a local id."""
    prefix, _, local_id = xref.partition(":")
    namespace = RELEASE_SUFFIX_PATTERN.sub("", prefix.upper())
    return NAMESPACE_ALIASES.get(namespace, namespace), local_id
