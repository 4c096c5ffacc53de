import pytest
from hypothesis import given
from hypothesis import strategies as st

from kg.errors import InputError
from tests.kg.factories import format_term, read_rows


def format_xref(concept_number):
    return f"xref: UMLS:C{concept_number:07}"


def read_concept_ids(terminology):
    return {name: concept for concept, name, is_preferred in read_rows(terminology, "names") if is_preferred}


def test_shared_cui_merges_terms(factory):
    terminology = factory.create_obo_terminology(
        format_term("DOID:1", "pneumonia", "xref: UMLS_CUI:C0000001", "is_a: DOID:2 ! lung disease")
        + format_term("DOID:2", "lung disease"),
        format_term("HP:1", "Lung infection", format_xref(1) + ' {source="x"}'),
    )
    assert read_concept_ids(terminology) == {
        "pneumonia": "C0000001",
        "Lung infection": "C0000001",
        "lung disease": "DOID:2",
    }
    assert read_rows(terminology, "facts") == [
        ("C0000001", "isa", "DOID:2"),
        ("DOID:2", "inverse_isa", "C0000001"),
    ]


def test_multiple_cuis_merge_only_with_matching_name(factory):
    concept_ids = read_concept_ids(
        factory.create_obo_terminology(
            format_term("DOID:1", "emphysema", format_xref(1), format_xref(2)),
            format_term("HP:1", "Bulla", format_xref(1)) + format_term("HP:2", "Emphysema", format_xref(2)),
        )
    )
    assert concept_ids["emphysema"] == concept_ids["Emphysema"] != concept_ids["Bulla"]


@given(st.lists(st.tuples(st.sampled_from("AB"), st.sets(st.integers(1, 4))), min_size=1, max_size=10))
def test_terms_of_same_ontology_never_merge(factory, terms):
    text = "".join(
        format_term(
            f"{ontology}:{index}", f"{ontology}{index}", 'synonym: "same" EXACT []', *map(format_xref, cuis)
        )
        for index, (ontology, cuis) in enumerate(terms)
    )
    concept_ids = read_concept_ids(factory.create_obo_terminology(text))
    assert len({(name[0], concept) for name, concept in concept_ids.items()}) == len(terms)


@given(st.text('ab "\\!{}[]:é', min_size=1).map(str.strip).filter(bool))
def test_definition_is_unescaped(factory, text):
    escaped_text = "".join(f"\\{char}" if char in '"\\!{}' else char for char in text)
    terminology = factory.create_obo_terminology(
        format_term("A:1", "x", f'def: "{escaped_text}" [url:http\\://a b]')
    )
    assert read_rows(terminology, "definitions") == [("A:1", text)]


def test_only_exact_synonyms_are_names(factory):
    synonyms = [f'synonym: "{scope.lower()}" {scope} []' for scope in ("EXACT", "BROAD", "NARROW", "RELATED")]
    assert read_rows(factory.create_obo_terminology(format_term("A:1", "x", *synonyms)), "names") == [
        ("A:1", "x", True),
        ("A:1", "exact", False),
    ]


def test_obsolete_terms_and_unknown_parents_are_dropped(factory):
    terminology = factory.create_obo_terminology(
        format_term("A:1", "x", "is_a: A:2", "is_a: A:3") + format_term("A:2", "y", "is_obsolete: true")
    )
    assert read_concept_ids(terminology) == {"x": "A:1"}
    assert read_rows(terminology, "facts") == []


def test_repeated_terms_are_combined_with_inverse_relations(factory):
    terminology = factory.create_obo_terminology(
        format_term("A:1", "x", "relationship: part_of A:2", "relationship: supplies A:2"),
        format_term("A:1", "x", "relationship: adjacent_to A:2", 'relationship: drains A:2 {source="z"} ! y')
        + format_term("A:2", "y")
        + "[Typedef]\nid: adjacent_to\nis_symmetric: true\n\n"
        + "[Typedef]\nid: supplied_by\ninverse_of: supplies\n",
    )
    inverse_relations = {relation for head, relation, _ in read_rows(terminology, "facts") if head == "A:2"}
    assert inverse_relations == {"has_part", "supplied_by", "adjacent_to", "inverse_drains"}


def test_hpo_modifiers_are_not_findings(factory):
    terminology = factory.create_obo_terminology(
        format_term("HP:0012823", "Clinical modifier")
        + format_term("HP:1", "Laterality", "is_a: HP:0012823")
        + format_term("HP:2", "Left", "is_a: HP:1")
        + format_term("HP:3", "Cyst")
    )
    types = {concept: name for concept, _, name in read_rows(terminology, "types")}
    assert (types["HP:2"], types["HP:3"]) == ("Qualitative Concept", "Finding")


def test_stanzas_ignore_blank_lines(factory):
    terminology = factory.create_obo_terminology(
        "[Term]\r\nid: A:1\r\n\r\nname: x\r\n[Term]\r\n! a comment\r\nid: A:2\r\nname: y"
    )
    assert read_concept_ids(terminology) == {"x": "A:1", "y": "A:2"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"[Term]\nid: A:1\nname: M\xe9ni\xe8re\n", "line 3: not UTF-8"),
        (b"[Term]\nid: A:1\nname x\n", "line 3: expected OBO's 'tag: value'"),
        (b"[Term]\nname: lung\n", "'lung' has no id"),
        (b"", r"no \[Term\]"),
    ],
)
def test_malformed_file_error_names_cause(factory, tmp_path, content, message):
    (tmp_path / "bad.obo").write_bytes(content)
    with pytest.raises(InputError, match=f"bad.obo.*{message}"):
        factory.convert_terminology(tmp_path / "bad.obo", "obo")


@pytest.mark.parametrize(
    ("relation_id", "typedef", "expected"),
    [
        ("BFO:0000050", "", ["part_of", "has_part"]),
        ("RO:1", "id: RO:1\nname: adjacent to\nis_symmetric: true", ["adjacent_to"] * 2),
        ("RO:1", "id: drains\nxref: RO:1", ["drains", "inverse_drains"]),
        (
            "RO:1",
            "id: RO:1\nname: supplies\ninverse_of: RO:2\n[Typedef]\nid: RO:2\nname: supplied by",
            ["supplies", "supplied_by"],
        ),
        ("mutually_spatially_disjoint_with", "", []),
        ("RO:1", "id: RO:1\nname: lacks part", []),
    ],
)
def test_relation_id_resolves_to_name_unless_negative(factory, relation_id, typedef, expected):
    terminology = factory.create_obo_terminology(
        format_term("A:1", "x", f"relationship: {relation_id} A:2 ! y"),
        format_term("A:2", "y") + (typedef and f"[Typedef]\n{typedef}\n"),
    )
    assert [relation for _, relation, _ in read_rows(terminology, "facts")] == expected


@pytest.mark.parametrize(
    "line", ["is_a: A:2! y", 'is_a: A:2{source="z"}', "relationship: isa\tA:2!y", 'is_a: A:2 {a="!"} ! y']
)
def test_comment_or_modifier_is_not_part_of_target_id(factory, line):
    terminology = factory.create_obo_terminology(format_term("A:1", "x", line) + format_term("A:2", "y"))
    assert read_rows(terminology, "facts")[0] == ("A:1", "isa", "A:2")


def test_comment_starts_only_outside_quotes(factory):
    terminology = factory.create_obo_terminology(format_term("A:1! id", "x! name", 'def: "a ! b" [] ! c'))
    assert read_rows(terminology, "names") == [("A:1", "x", True)]
    assert read_rows(terminology, "definitions") == [("A:1", "a ! b")]
