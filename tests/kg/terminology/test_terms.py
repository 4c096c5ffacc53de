import pytest

from tests.kg.factories import format_term, read_rows

CUI_XREF = "xref: UMLS_CUI:C0000001"
MESH_XREF = "xref: MESH:D1"
OTHER_MESH_XREF = "xref: MESH:D2"


def read_concepts(factory, terms):
    """Return the concept id of each of `terms`, in order of term id."""
    terminology = factory.create_obo_terminology("".join(format_term(*term) for term in terms))
    return [concept for concept, _, is_preferred in read_rows(terminology, "names") if is_preferred]


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ([("HP:1", "Cough"), ("SYMP:1", "cough", CUI_XREF)], "C0000001"),
        ([("DOID:1", "gout"), ("HP:1", "Gout"), ("SYMP:1", "gout")], "DOID:1"),
        ([("DOID:1", "a", "xref: SNOMEDCT_US_2015_03_01:7"), ("HP:1", "b", "xref: SCTID:7")], "DOID:1"),
        ([("DOID:1", "a", "xref: NCI:C7"), ("HP:1", "b", 'xref: NCIT:C7 "b"')], "DOID:1"),
        ([("DOID:1", "a", "xref: HP:1"), ("HP:1", "b")], "DOID:1"),
        (
            [("DOID:1", "a", MESH_XREF, OTHER_MESH_XREF), ("HP:1", "b", MESH_XREF, 'synonym: "a" EXACT []')],
            "DOID:1",
        ),
    ],
)
def test_equal_name_or_shared_xref_merges_terms(factory, terms, expected):
    assert read_concepts(factory, terms) == [expected] * len(terms)


@pytest.mark.parametrize(
    "terms",
    [
        [("HP:1", "cyst"), ("HP:2", "cyst"), ("SYMP:1", "cyst")],
        [("HP:1", "Truncus arteriosus"), ("UBERON:1", "truncus arteriosus")],
        [("DOID:1", "a", "xref: ICD10CM:R68.8"), ("HP:1", "b", "xref: ICD10CM:R68.8")],
        [("DOID:1", "a", MESH_XREF, OTHER_MESH_XREF), ("HP:1", "b", MESH_XREF)],
        [("DOID:1", "a", MESH_XREF), ("DOID:2", "b", MESH_XREF), ("HP:1", "c", MESH_XREF)],
    ],
)
def test_ambiguous_name_or_xref_does_not_merge_terms(factory, terms):
    assert read_concepts(factory, terms) == [term[0] for term in terms]


def test_merges_do_not_join_terms_of_one_ontology_transitively(factory):
    terms = [("DOID:1", "a"), ("DOID:2", "b", MESH_XREF), ("HP:1", "a", MESH_XREF)]
    assert read_concepts(factory, terms) == ["DOID:1", "DOID:2", "DOID:1"]
