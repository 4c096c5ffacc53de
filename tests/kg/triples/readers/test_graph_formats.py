"""The layouts of public graphs and of graph databases' exports, with invented content."""

import gzip
import json

import networkx as nx
import polars as pl
import pytest

from kg.errors import InputError
from kg.triples.readers import list_triple_files, read_triples

TRIPLE = ("nitrovex", "treats", "angina")


def test_primekg_uses_names_and_display_relation(parse_triples):
    content = (
        "relation,display_relation,x_index,x_id,x_type,x_name,x_source,y_index,y_id,y_type,y_name,y_source\n"
        'drug_effect,side effect,7,DB7,drug,"2,4-nitrovex",DrugBank,9,21,effect/phenotype,Flushing,HPO\n'
    )
    assert parse_triples(content) == [("2,4-nitrovex", "side effect", "Flushing")]


@pytest.mark.parametrize("has_header", [False, True])
def test_semmeddb_cites_pmid_and_omits_negated_predicates(parse_triples, has_header):
    header = (
        "PREDICATION_ID,SENTENCE_ID,PMID,PREDICATE,SUBJECT_CUI,SUBJECT_NAME,SUBJECT_SEMTYPE,SUBJECT_NOVELTY,"
        "OBJECT_CUI,OBJECT_NAME,OBJECT_SEMTYPE,OBJECT_NOVELTY,FACT_VALUE,MOD_SCALE,MOD_VALUE\n"
    )
    row = '"1","2","345","{}","C0000001","{}","phsu","1","C0000002","angina","dsyn","1",\\N,\\N,\\N\n'
    content = header * has_header + row.format("TREATS", "nitrovex") + row.format("NEG_TREATS", "calcivar")
    assert parse_triples(content, with_source=True) == [("nitrovex", "TREATS", "angina", "PMID 345")]


def test_semmeddb_dump_has_backslash_escapes(parse_triples):
    row = r'"1","2","3","TREATS","C0000001","2\"-nitrovex","phsu","1","C0000002","angina","dsyn","1"'
    assert parse_triples(row) == [('2"-nitrovex', "TREATS", "angina")]


def test_hetionet_edges_use_sibling_node_table(tmp_path, caplog):
    edge_file, node_file = tmp_path / "net-v1.0-edges.sif.gz", tmp_path / "net-v1.0-nodes.tsv"
    edge_file.write_bytes(gzip.compress(b"source\tmetaedge\ttarget\nCompound::DB7\tCtD\tDisease::DOID:9\n"))
    read_triples(edge_file)
    assert "the heads are identifiers" in caplog.text
    node_file.write_text(
        "id\tname\tkind\nCompound::DB7\tnitrovex\tCompound\nDisease::DOID:9\tangina\tDisease\n"
    )
    assert list_triple_files(edge_file) == [edge_file, node_file]
    assert read_triples(edge_file).rows() == read_triples(tmp_path).rows() == [(*TRIPLE, edge_file.name)]


@pytest.mark.parametrize("content", ["", "a,b\nc,d\n", "head,relation,tail\na,site,b\n"])
def test_unrelated_sibling_adds_no_triples(tmp_path, parse_triples, content):
    (tmp_path / "nodes.csv").write_text(content)
    assert parse_triples(",".join(TRIPLE), "edges.csv") == [TRIPLE]


def test_neo4j_import_files_keep_id_spaces_separate(tmp_path):
    (tmp_path / "drugs.csv").write_text("drugId:ID(Drug),name:string,:LABEL\n1,nitrovex,Drug\n")
    (tmp_path / "diseases.csv").write_text(":ID(Disease),name\n1,angina\n")
    (tmp_path / "links.csv").write_text(":START_ID(Drug),:END_ID(Disease),:TYPE\n1,1,treats\n1,gout,treats\n")
    assert read_triples(tmp_path).drop("source").rows() == [TRIPLE, ("nitrovex", "treats", "gout")]


def test_identifier_with_two_names_raises(tmp_path):
    (tmp_path / "nodes.csv").write_text("id,name\n1,nitrovex\n1,angina\n")
    (tmp_path / "edges.csv").write_text("source,relation,target\n1,treats,1\n")
    with pytest.raises(InputError, match='identifier "1" has several names'):
        read_triples(tmp_path)


def test_neo4j_apoc_csv(parse_triples):
    content = (
        '"_id","_labels","id","name","type","_start","_end","_type"\n'
        '"0",":Drug","DB7","nitrovex","oral",,,\n"1",":Disease","","angina","",,,\n,,,,,"0","1","treats"\n'
    )
    assert parse_triples(content) == [TRIPLE]


@pytest.mark.parametrize("name", ["all.json", "all.jsonl"])
def test_neo4j_apoc_json(parse_triples, name):
    edge = {"type": "relationship", "id": "0", "label": "treats", "start": {"id": "0"}, "end": {"id": "1"}}
    records = [
        {"type": "node", "id": "0", "labels": ["Drug"], "properties": {"name": "nitrovex", "id": "DB7"}},
        {"type": "node", "id": "1", "labels": ["Disease"], "properties": {"name": "angina"}},
        edge,
        edge | {"label": "causes", "properties": {"negated": True}},
    ]
    assert parse_triples("\n".join(map(json.dumps, records)), name) == [TRIPLE]


def create_networkx_graph():
    graph = nx.MultiDiGraph()
    graph.add_nodes_from([(0, {"name": "nitrovex"}), (1, {"name": "angina"})])
    graph.add_edge(0, 1, relation="treats", evidence="trial")
    return graph


@pytest.mark.parametrize(
    "document",
    [
        [{"source": "nitrovex", "relation": "treats", "target": "angina"}],
        nx.node_link_data(create_networkx_graph()),
        nx.cytoscape_data(create_networkx_graph()),
        {
            "nodes": [{"name": "nitrovex"}, {"label": "angina"}],
            "links": [{"source": 0, "target": 1, "type": "treats", "value": 3}],
        },
        {
            "nodes": [
                {"kind": "Compound", "identifier": 1, "name": "nitrovex", "data": {}},
                {"kind": "Disease", "identifier": 1, "name": "angina", "data": {"source": "DO"}},
            ],
            "edges": [
                {
                    "source_id": ["Compound", 1],
                    "target_id": ["Disease", 1],
                    "kind": "treats",
                    "data": {"x": []},
                }
            ],
        },
    ],
    ids=["edge list", "networkx", "cytoscape", "d3", "hetionet"],
)
def test_json_graphs(parse_triples, document):
    assert parse_triples(json.dumps(document), "graph.json") == [TRIPLE]


def test_json_rows_keep_order_and_number_text(parse_triples):
    content = (
        '{"subject": "a", "predicate": "dose", "object": 2.50, "reference": "p. 1"}\n\n'
        '{"head": "b", "relation": "oral", "tail": true, "source": NaN}\n'
        '{"subject": "c", "predicate": "dose", "object": "5 mg", "reference": null}\n'
    )
    assert parse_triples(content, "a.jsonl", with_source=True) == [
        ("a", "dose", "2.50", "p. 1"),
        ("b", "oral", "true", "a.jsonl"),
        ("c", "dose", "5 mg", "a.jsonl"),
    ]


def test_parquet_converts_values_to_strings(tmp_path):
    path = tmp_path / "facts[1].parquet"
    columns = {"Subject": ["a", "b"], "Predicate": ["dose"] * 2, "Object": [5, 6], "negated": [False, True]}
    pl.DataFrame(columns).with_columns(source=float("nan"), notes=[1]).write_parquet(path)
    assert read_triples(path).rows() == [("a", "dose", "5", path.name)]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", '[{"head": "a", "relation": "site", "tail": ["b"]}]', 'row 1: "tail" is not a string'),
        ("a.json", '[{"head": "a", "relation": "site", "tail": null}]', "row 1: expected a head"),
        ("a.json", '[{"head": "a", "relation": "site"}]', 'no column is named "tail"'),
        ("a.json", "[\n1]", "row 1: not an object"),
        ("a.json", '{"a": 1}', "not a list of rows"),
        ("a.json", '{"links": [{"source": "a", "target": "b"}]}', "edge 1.*relation"),
        ("a.json", "[]", "no .* row"),
        ("a.jsonl", "\n{", "line 2: not valid JSON"),
        ("a.parquet", "PAR1", "not a readable Parquet file"),
        ("a.ttl", "<a> <b> <c> .\n<a> <b> .", "not valid Turtle.*line 2"),
        ("a.nt", "", "no RDF statement"),
    ],
)
def test_malformed_file_error_names_cause(parse_triples, name, content, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        parse_triples(content, name)


def test_ntriples_uses_local_names(parse_triples):
    content = (
        '\ufeff<http://a.test/k#Raynaud%27s_disease> <http://a.test/k#hasSymptom> "cold, #1" .\n'
        "<http://a.test/gene/12> <http://a.test/k/binds> <http://a.test/drug/12> .\n"
    )
    assert parse_triples(content, "a.nt") == [
        ("Raynaud's disease", "has symptom", "cold, #1"),
        ("http://a.test/gene/12", "binds", "http://a.test/drug/12"),
    ]


def test_turtle_uses_english_labels_from_any_file(tmp_path):
    prefixes = """
        @prefix : <http://a.test/> . @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
        @prefix skos: <http://www.w3.org/2004/02/skos/core#> . @prefix owl: <http://www.w3.org/2002/07/owl#> .
    """
    (tmp_path / "facts.ttl").write_text(
        f"""{prefixes} :C7 :P1 :D9 .
        [] a owl:NegativePropertyAssertion; owl:sourceIndividual :C7; owl:assertionProperty :P1;
            owl:targetIndividual :D1 ."""
    )
    (tmp_path / "labels.ttl").write_text(
        f"""{prefixes} :C7 rdfs:label "nitrovex" . :P1 a owl:ObjectProperty; rdfs:label "treats"@en .
        :D9 a owl:Class; rdfs:label "Brustenge"@de, "angina"@en-GB; skos:altLabel "stenocardia"@en ."""
    )
    assert read_triples(tmp_path).rows() == [
        (*TRIPLE, "facts.ttl"),
        ("angina", "synonym", "stenocardia", "labels.ttl"),
    ]


def test_rdf_xml(parse_triples):
    content = """<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:k="http://a.test/">
        <rdf:Description rdf:about="#nitrovex"><k:treats rdf:resource="#angina"/></rdf:Description>
        </rdf:RDF>"""
    assert parse_triples(content, "a.owl") == [TRIPLE]
