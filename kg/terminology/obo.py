"""Read OBO ontologies into the terminology tables."""

import re
from collections.abc import Iterator
from pathlib import Path

import polars as pl
from obonet.read import get_sections

from ..errors import InputError
from ..files import read_lines
from .tables import ISA, SCHEMAS, TableName, get_inverse_relation
from .terms import ONTOLOGY_TYPES, Term, assign_concept_ids

QUOTED_VALUE_PATTERN = re.compile(r'"((?:[^"\\]|\\.)*)"\s*(\w*)')
# Matches a line up to its comment, which starts at the first "!" that is neither escaped nor quoted.
UNCOMMENTED_PATTERN = re.compile(r'(?:\\.|"(?:[^"\\]|\\.)*"|[^!])*')
UNESCAPED_EXCLAMATION_PATTERN = re.compile(r"(?<!\\)!")
# An id ends at whitespace, or at its trailing {modifiers}.
ID_PATTERN = re.compile(r"[^\s{]+")
# The names of these relation ids apply even if no file has their [Typedef].
DEFAULT_RELATION_NAMES = {
    "BFO:0000050": "part_of",
    "BFO:0000051": "has_part",
    "RO:0002171": "mutually_spatially_disjoint_with",
}
# These relations state that two terms are not related, so they must not become edges.
NEGATIVE_RELATION_PATTERN = re.compile(r"(^|_)(disjoint|lacks|never|not|absent|dubious)(_|$)")
# The descendants of this HPO term ("Left", "Severe", "Acute") are modifiers, not findings.
CLINICAL_MODIFIER_ID = "HP:0012823"


def read_obo(files: list[Path]) -> dict[TableName, Iterator[pl.DataFrame]]:
    """Return each table as an iterator over one batch.

    Raises:
        InputError: If a file is not valid OBO.
    """
    terms, typedefs = _read_terms(files)
    relation_names, inverses = _resolve_relations(typedefs)
    concept_ids = assign_concept_ids(terms)
    modifier_ids = _find_descendants(terms, CLINICAL_MODIFIER_ID)
    rows: dict[TableName, list[tuple]] = {name: [] for name in SCHEMAS}
    for term in terms:
        concept = concept_ids[term.id]
        rows["names"].append((concept, term.name, True))
        rows["names"] += [(concept, synonym, False) for synonym in sorted(term.synonyms - {term.name})]
        type_name = "Qualitative Concept" if term.id in modifier_ids else ONTOLOGY_TYPES.get(term.ontology)
        rows["types"].append((concept, term.ontology, type_name or term.ontology))
        if term.definition:
            rows["definitions"].append((concept, term.definition))
        for relation_id, target_id in sorted(term.relationships):
            relation, tail = relation_names.get(relation_id, relation_id), concept_ids.get(target_id)
            if tail and tail != concept and not NEGATIVE_RELATION_PATTERN.search(relation):
                inverse = get_inverse_relation(relation, inverses)
                rows["facts"] += [(concept, relation, tail), (tail, inverse, concept)]
    return {name: iter([pl.DataFrame(rows[name], SCHEMAS[name], orient="row")]) for name in SCHEMAS}


def _read_terms(files: list[Path]) -> tuple[list[Term], list[dict]]:
    """Return the non-obsolete terms sorted by id, and the [Typedef] stanzas of all `files`."""
    terms: dict[str, Term] = {}
    obsolete_ids = set()
    all_typedefs = []
    for path in files:
        typedefs, stanzas = _parse_stanzas(path)
        all_typedefs += typedefs
        for stanza in stanzas:
            term_id = stanza["id"]
            if stanza.get("is_obsolete") == "true":
                obsolete_ids.add(term_id)
            elif stanza.get("name"):
                term = terms.setdefault(term_id, Term(term_id, _unescape_value(stanza["name"])))
                _update_term(term, stanza)
    return [terms[term_id] for term_id in sorted(terms.keys() - obsolete_ids)], all_typedefs


def _update_term(term: Term, stanza: dict) -> None:
    if definition := QUOTED_VALUE_PATTERN.match(stanza.get("def", "")):
        term.definition = term.definition or _unescape_value(definition[1])
    for synonym in map(QUOTED_VALUE_PATTERN.match, stanza.get("synonym", [])):
        # BROAD, NARROW and RELATED synonyms denote other concepts.
        if synonym and synonym[2] == "EXACT":
            term.synonyms.add(_unescape_value(synonym[1]))
    for xref in _extract_ids(stanza, "xref"):
        term.add_xref(xref)
    term.relationships.update((ISA, parent_id) for parent_id in _extract_ids(stanza, "is_a"))
    for ids in map(ID_PATTERN.findall, stanza.get("relationship", [])):
        if len(ids) > 1:
            term.relationships.add((ids[0], ids[1]))


def _resolve_relations(typedefs: list[dict]) -> tuple[dict[str, str], dict[str, str]]:
    """Return the name of each prefixed relation id, and the inverse of each relation name that declares one.

    A [Typedef] names a prefixed id by its `name` tag, or by having it as the xref of an unprefixed id.
    """
    names: dict[str, str] = {}
    for typedef in typedefs:
        if ":" not in typedef["id"]:
            names |= dict.fromkeys(_extract_ids(typedef, "xref"), typedef["id"])
        elif typedef.get("name"):
            names.setdefault(typedef["id"], "_".join(_unescape_value(typedef["name"]).lower().split()))
    names |= DEFAULT_RELATION_NAMES

    inverses: dict[str, str] = {}
    for typedef in typedefs:
        default_inverse_ids = [typedef["id"]] if typedef.get("is_symmetric") == "true" else []
        for inverse_id in _extract_ids(typedef, "inverse_of") or default_inverse_ids:
            relation, inverse = names.get(typedef["id"], typedef["id"]), names.get(inverse_id, inverse_id)
            inverses |= {relation: inverse, inverse: relation}
    return names, inverses


def _extract_ids(stanza: dict, tag: str) -> list[str]:
    """Return the id at the start of each value of `tag`."""
    return [match[0] for match in map(ID_PATTERN.match, stanza.get(tag, [])) if match]


def _parse_stanzas(path: Path) -> tuple[list[dict], list[dict]]:
    """Return the file's [Typedef] stanzas and its [Term] stanzas."""
    lines = []
    for line_number, line in enumerate(map(str.strip, read_lines(path)), start=1):
        if "!" in line:
            line = _remove_comment(line)
        # obonet splits stanzas at blank lines, whereas OBO starts one at each [Header].
        if line.startswith("["):
            lines += ["", line]
        elif line:
            if ":" not in line[1:]:
                raise InputError(
                    f"{path}, line {line_number}: expected OBO's 'tag: value', found {line[:60]!r}. "
                    "Correct the line, or download the file again."
                )
            lines.append(line)
    typedefs, terms, _, _ = get_sections(iter(["format-version: 1.2", *lines]))
    if not terms:
        raise InputError(f"{path} has no [Term] stanza. Use the ontology's .obo download, not OWL or JSON.")
    for stanza in typedefs + terms:
        if "id" not in stanza:
            raise InputError(f"{path}: the stanza named {stanza.get('name')!r} has no id. Add an id tag.")
    return typedefs, terms


def _remove_comment(line: str) -> str:
    """Remove a trailing comment. obonet requires a space before the "!", and also matches it in quotes."""
    content = UNCOMMENTED_PATTERN.findall(line)[0]
    return UNESCAPED_EXCLAMATION_PATTERN.sub(r"\\!", content).strip()


def _find_descendants(terms: list[Term], root_id: str) -> set[str]:
    """Return `root_id` and the ids of its `is_a` descendants."""
    visited_ids: set[str] = set()
    frontier = {root_id}
    while frontier:
        visited_ids |= frontier
        parent_edges = {(ISA, term_id) for term_id in frontier}
        frontier = {term.id for term in terms if term.relationships & parent_edges} - visited_ids
    return visited_ids


def _unescape_value(text: str) -> str:
    return re.sub(
        r"\\(.)", lambda escape_match: " " if escape_match[1] in "ntW" else escape_match[1], text
    ).strip()
