import json

import polars as pl
import pytest

from kg.errors import InputError
from kg.files import read_table
from kg.selection.build import build_graph
from kg.selection.config import PAPER_RELATIONS, PAPER_TYPES, SelectionConfig
from tests.kg.factories import (
    format_mrconso_row,
    format_mrdef_row,
    format_mrrel_row,
    format_mrsty_row,
    format_term,
    read_file_contents,
)

CONCEPT_TYPES = {"lung": "T023", "chest": "T023", "pneumonia": "T047", "infection": "T047", "disease": "T047"}
TRIPLES = [
    ("pneumonia", "has_finding_site", "lung", "finding_site_of"),
    ("pneumonia", "has_finding_site", "lung", "finding_site_of"),
    ("pneumonia", "isa", "infection", "inverse_isa"),
    ("infection", "isa", "disease", "inverse_isa"),
    ("chest", "contains", "lung", "contained_in"),
    ("dog", "has_part", "lung", "part_of"),
]
CAPTIONS = [["pneumonia", "lung", "pneumonia", "dog", "retired"]] * 11 + [["disease", "chest"]] * 11
CAPTIONS += [["infection", "infection"]] * 10 + [[]] * 8


@pytest.fixture(scope="module")
def umls_terminology(factory):
    types = CONCEPT_TYPES | {"dog": "T015"}
    return factory.create_umls_terminology(
        MRCONSO=[
            format_mrconso_row("lung", "pulmo", is_preferred=False),
            *(format_mrconso_row(cui, cui.title()) for cui in types),
        ],
        MRSTY=[format_mrsty_row(cui, type_code) for cui, type_code in types.items()],
        MRDEF=[format_mrdef_row("lung", "It breathes.")],
        MRREL=[
            row
            for h, r, t, inverse_relation in TRIPLES
            for row in (format_mrrel_row(h, r, t), format_mrrel_row(t, inverse_relation, h))
        ],
    )


def create_graph(factory, terminology, captions=CAPTIONS, **settings):
    mentions = [(f"{key:03}", concept) for key, concepts in enumerate(captions) for concept in concepts]
    links = factory.write_tables(
        links=pl.DataFrame(mentions, {"key": pl.String, "concept": pl.String}, orient="row")
    )
    (links / "stats.json").write_text(json.dumps({"captions": len(captions)}))
    output_directory = factory.create_directory()
    build_graph(SelectionConfig(**settings), terminology, links, output_directory)
    return output_directory


def read_triples(graph):
    nodes, relations = read_table(graph, "nodes")["id"], read_table(graph, "relations")["name"]
    return sorted(
        f"{nodes[h]} {relations[r]} {nodes[t]}" for h, r, t in read_table(graph, "edges").iter_rows()
    )


def test_umls_defaults_match_paper(factory, umls_terminology):
    assert (len(set(PAPER_TYPES)), len(set(PAPER_RELATIONS))) == (20, 50)
    graph = create_graph(factory, umls_terminology)
    assert read_table(graph, "nodes")["id"].to_list() == ["chest", "disease", "lung", "pneumonia"]
    assert read_triples(graph) == ["lung finding_site_of pneumonia", "pneumonia has_finding_site lung"]
    expected_statistics = {
        "nodes": 4,
        "edges": 2,
        "isolated_nodes": 2,
        "relations": 2,
        "captions_covered": 55.0,
    }
    assert json.loads((graph / "stats.json").read_text()) == expected_statistics


def test_node_has_preferred_name_and_description(factory, umls_terminology):
    assert read_table(create_graph(factory, umls_terminology), "nodes").rows()[2:] == [
        ("lung", "Lung", "Lung: It breathes.", ["Body Part, Organ, or Organ Component"], 11),
        ("pneumonia", "Pneumonia", "Pneumonia", ["Disease or Syndrome"], 11),
    ]


def test_caption_nodes_are_unique_in_mention_order(factory, umls_terminology):
    assert read_table(create_graph(factory, umls_terminology), "captions").row(0) == ("000", [3, 2])


def test_selected_relation_adds_inverse_from_terminology(factory, umls_terminology):
    assert read_triples(create_graph(factory, umls_terminology, relations=["contains"])) == [
        "chest contains lung",
        "lung contained_in chest",
    ]


def test_unidirectional_relation_gets_default_inverse(factory):
    terminology = factory.create_umls_terminology(
        MRCONSO=[format_mrconso_row(cui, cui) for cui in "ab"],
        MRSTY=[format_mrsty_row(cui, "T047") for cui in "ab"],
        MRREL=[format_mrrel_row("a", "causes", "b")],
    )
    graph = create_graph(factory, terminology, [["a", "b"]], min_count=1, relations="all")
    assert read_triples(graph) == ["a causes b", "b inverse_causes a"]


def test_semantic_types_match_code_or_name(factory, umls_terminology):
    graph = create_graph(factory, umls_terminology, semantic_types=["Mammal", "T023"])
    assert read_table(graph, "nodes")["id"].to_list() == ["chest", "dog", "lung"]


def test_bridge_ancestors_is_off_by_default_for_umls(factory, umls_terminology):
    added_triples = set(read_triples(create_graph(factory, umls_terminology, bridge_ancestors=True))) - set(
        read_triples(create_graph(factory, umls_terminology))
    )
    assert added_triples == {"pneumonia isa disease", "disease inverse_isa pneumonia"}


def test_bridge_ancestors_handles_cycles(factory):
    terminology = factory.create_obo_terminology(
        format_term("A:lingula", "lingula", "is_a: A:lobe")
        + format_term("A:lobe", "lobe", "is_a: A:lobule", "relationship: part_of A:lung")
        + format_term("A:lobule", "lobule", "is_a: A:lobe", "is_a: A:lingula")
        + format_term("A:lung", "lung", "is_a: A:organ")
        + format_term("A:organ", "organ")
    )
    assert read_triples(
        create_graph(factory, terminology, [["A:lingula", "A:lung", "A:organ"]], min_count=1)
    ) == [
        "A:lingula part_of A:lung",
        "A:lung has_part A:lingula",
        "A:lung isa A:organ",
        "A:organ inverse_isa A:lung",
    ]


def test_output_is_deterministic(factory, umls_terminology):
    first_output, second_output = (
        read_file_contents(create_graph(factory, umls_terminology, min_count=1, relations="all"))
        for _ in range(2)
    )
    assert first_output == second_output


@pytest.mark.parametrize("captions", [[[]], [["lung", "pneumonia"]], [["lung"]] * 11])
def test_graph_without_edges_raises(factory, umls_terminology, captions):
    with pytest.raises(InputError, match=r"no edges.*Lower kg.min_count"):
        create_graph(factory, umls_terminology, captions)


def test_unknown_relation_error_suggests_closest_match(factory, umls_terminology):
    with pytest.raises(InputError, match=r"kg.relations.*closest matches are 'has_finding_site'"):
        create_graph(factory, umls_terminology, relations=["isa", "has finding site"])


def test_merged_concept_uses_name_without_qualifier(factory):
    terminology = factory.create_obo_terminology(
        format_term("A:1", "malignant glioma", "xref: UMLS:C0000001", "is_a: A:2")
        + format_term("A:2", "brain neoplasm")
        + format_term("B:1", "Glioma", "xref: UMLS:C0000001")
    )
    graph = create_graph(factory, terminology, [["C0000001", "A:2"]], min_count=1)
    assert read_table(graph, "nodes")["name"].to_list() == ["brain neoplasm", "Glioma"]
