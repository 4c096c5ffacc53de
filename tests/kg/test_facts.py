import pytest

from kg.facts import extract_facts
from kg.selection.config import SelectionConfig
from tests.kg.factories import format_mrconso_row, format_mrrel_row, format_mrsty_row, format_term


def write_nodes(factory, counts_by_name, ids):
    return factory.write_tables(
        nodes={"id": ids, "name": list(counts_by_name), "count": list(counts_by_name.values())}
    )


@pytest.mark.parametrize("shuffle_edges", [False, True])
def test_umls_facts_have_names_and_one_direction(factory, shuffle_edges):
    relations = [
        ("C1", "has_finding_site", "C2", "finding_site_of"),
        ("C1", "isa", "C3", "inverse_isa"),
        ("C2", "related_to", "C3", "related_to"),
        ("C1", "isa", "C4", "inverse_isa"),
    ]
    terminology = factory.create_umls_terminology(
        MRCONSO=[format_mrconso_row("C1", "Pneumonia")],
        MRSTY=[format_mrsty_row("C1", "T047")],
        MRREL=[
            format_mrrel_row(*triple)
            for head, relation, tail, inverse_relation in relations
            for triple in ((head, relation, tail), (tail, inverse_relation, head))
        ],
    )
    graph = write_nodes(factory, {"Pneumonia": 9, "Lung": 3, "Infection": 5}, ["C1", "C2", "C3"])
    assert extract_facts(SelectionConfig(shuffle_edges=shuffle_edges), terminology, graph).rows() == [
        ("Pneumonia", "is a", "Infection", "UMLS C1"),
        ("Pneumonia", "has finding site", "Lung", "UMLS C1"),
        ("Lung", "related to", "Infection", "UMLS C2"),
    ]


def test_obo_facts_exclude_generated_inverses(factory):
    terminology = factory.create_obo_terminology(
        format_term("A:1", "cyst", "relationship: located_in A:2") + format_term("A:2", "liver")
    )
    graph = write_nodes(factory, {"cyst": 1, "liver": 1}, ["A:1", "A:2"])
    facts = extract_facts(SelectionConfig(), terminology, graph)
    assert facts.rows() == [("cyst", "located in", "liver", "OBO A:1")]
