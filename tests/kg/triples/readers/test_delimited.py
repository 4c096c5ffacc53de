import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kg.errors import InputError
from kg.triples.readers import read_triples

NAME_STRATEGY = st.text("abé,;#|\" '\n\\", min_size=1, max_size=8).filter(str.strip)
TRIPLES = [("Cyst", "site", "Liver"), ("Gout", "drug", "Colchicine")]


@pytest.mark.parametrize(
    "content",
    [
        b"Cyst,site,Liver\nGout,drug,Colchicine",
        b"Cyst\x00,site,Liver\nGout,drug,Colchicine\x00\nCyst,site,Liver",
        b"Cyst\tsite\tLiver\nGout\tdrug\tColchicine\n",
        b"Cyst#site#Liver\rGout#drug#Colchicine\r",
        b"\xef\xbb\xbfMine\r\n;;\r\nHead;Relation;Tail\r\n Cyst ;site;Liver;\r\nGout;drug;Colchicine",
        b'tail, note, head, relation\nLiver, "a,\nb", Cyst, site\nColchicine,,Gout,drug\n',
        b"Disease,Predicate,Object\nCyst,site,Liver\nDisease,Predicate,Object\nGout,drug,Colchicine",
        b"from,to,type\nCyst,Liver,site\n\xef\xbb\xbffrom,to,type\nGout,Colchicine,drug",
        b"source,relation,target\nCyst,site,Liver\nGout,drug,Colchicine",
        b"Ward facts, second edition, May\nhead,relation,tail\nCyst,site,Liver\nGout,drug,Colchicine",
    ],
)
def test_delimiter_and_header_variants(parse_triples, content):
    assert parse_triples(content, with_source=True) == [(*triple, "facts.csv") for triple in TRIPLES]


@given(
    st.lists(st.tuples(NAME_STRATEGY, NAME_STRATEGY), min_size=1),
    st.sampled_from("#\t,;|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_quoted_names_may_contain_delimiters(tmp_path_factory, pairs, delimiter, quoting):
    if delimiter == "|":  # In this dialect, a quoted cell has either delimiters or line feeds.
        pairs = [tuple(name.replace("\n", " ") for name in pair) for pair in pairs]
    path = tmp_path_factory.mktemp("triples") / "facts.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        rows = [("head", "relation", "tail"), *((head, "site", tail) for head, tail in pairs)]
        csv.writer(file, delimiter=delimiter, quoting=quoting).writerows(rows)
    expected = dict.fromkeys(tuple(" ".join(name.split()) for name in pair) for pair in pairs)
    assert read_triples(path).select("head", "tail").rows() == list(expected)


@pytest.mark.parametrize("block_length", [97, 128, 211])
def test_block_boundaries_preserve_rows_and_line_numbers(parse_triples, monkeypatch, block_length):
    monkeypatch.setattr("kg.triples.readers.records.BLOCK_LENGTH", block_length)
    monkeypatch.setattr("kg.triples.readers.records.MAX_RECORD_LENGTH", 48)
    stream = io.StringIO()
    csv.writer(stream).writerows((f"é{index}", "site", f'a,\n"{index}"') for index in range(30))
    content = "head,relation,tail\n" + stream.getvalue()
    assert parse_triples(content) == [(f"é{index}", "site", f'a, "{index}"') for index in range(30)]
    with pytest.raises(InputError, match="line 62: expected a head"):
        parse_triples(content + "a,site,\n")


def test_stray_quotes_do_not_merge_tab_separated_rows(parse_triples):
    rows = [("a", "sign", '"bat wing'), ("b", "sign", '5" needle'), ("c", "sign", '"halo" sign')]
    assert parse_triples("\n".join(map("\t".join, rows))) == rows


def test_quoted_cell_that_spans_complete_rows_logs_warning(parse_triples, caplog):
    assert len(parse_triples('a,sign,"bat wing\nb,sign,5"\nc,sign,d\n')) == 2
    assert "line 1 and the next were read as one row" in caplog.text


def test_lines_with_one_value_log_one_warning(parse_triples, caplog):
    assert (
        parse_triples("head,relation,tail\nLiver\nCyst,site,Liver\n,Joints,\nGout,drug,Colchicine") == TRIPLES
    )
    [message] = caplog.messages
    assert "skipped 2 line(s) with only one value. The first is line 2" in message


def test_slake_directory_reads_only_english_files(tmp_path):
    (tmp_path / "en_disease.csv").write_bytes(
        b'disease#attribute#value\r\nEdema#location#Lung\r\n"\r\nEdema#cause#two kinds#a, b, c\n'
    )
    (tmp_path / "disease.csv").write_text("肺炎#location#肺\n", encoding="utf-8")
    assert read_triples(tmp_path).rows() == [
        ("Edema", "location", "Lung", "en_disease.csv"),
        ("Edema", "cause", "two kinds: a, b, c", "en_disease.csv"),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a,site,b\nCyst,site,\n", "line 2: expected a head, a relation and a tail"),
        (b"a,site,b\nCyst,site,Liver,Kidney\n", "line 2: expected 3 cells"),
        (b"Gout;drug;Colchicine;p. 1\n", "name them in a header"),
        (b"id,name,relation,tail\n1,Cyst,site,Liver\n", 'no column is named "head"'),
        (b"head,relation,tail,Tail\na,site,b,c\n", 'two columns are named "tail"'),
        (b"head,relation,tail\na,site,b\nhead,tail,relation\nc,d,site\n", "line 3 is a header with another"),
        (b"a,site,b\nM\xe9ni\xe8re,site,Ear\n", "not UTF-8"),
        (b'a,site,b\n"Cyst,site,Liver\nc,site,d\n', "line 2.*Close each quoted cell"),
        (b"<http://a.test/k#a> <http://a.test/k#b> <http://a.test/k#c> .\n", "the content is RDF"),
        (b"head,relation,tail\n", "no .* row"),
        (b"", "no .* row"),
        pytest.param(b"a,site,b\na,site," + b"c" * 2_000_000, "line 2 is longer than", id="long line"),
    ],
)
def test_malformed_file_error_names_cause(parse_triples, content, message):
    with pytest.raises(InputError, match=f"facts.csv.*{message}"):
        parse_triples(content)
