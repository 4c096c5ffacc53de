import subprocess
import sys

import pytest

from kg.errors import InputError
from kg.triples.readers import TripleColumns

TRIPLE = ("angina", "treatment", "nitrovex")


@pytest.mark.parametrize(
    "header",
    ["head,tail,rel", "Source,Target,Type", ":START_ID,:END_ID,:TYPE", "from,to,label", "h,t,r", "?s,?o,?p"],
)
def test_header_sets_column_order(parse_triples, header):
    assert parse_triples(f"{header}\nangina,nitrovex,treatment\n") == [TRIPLE]


@pytest.mark.parametrize(
    ("content", "source"),
    [
        ("source,target,relation,weight\nangina,nitrovex,treatment,0.5", "facts.csv"),
        ("id,source,relation,target,year\n1,angina,treatment,nitrovex,2020", "facts.csv"),
        (",source,relation,target,citation\n0,angina,treatment,nitrovex,p. 4", "p. 4"),
        ("disease,relation,target,source\nangina,treatment,nitrovex,p. 4", "p. 4"),
        ("subject,subject_name,predicate,object,object_name\nD1,angina,treatment,C2,nitrovex", "facts.csv"),
        ("head,relation,tail,source\nangina,treatment,nitrovex", "facts.csv"),
    ],
)
def test_additional_columns_are_not_read_as_head(parse_triples, content, source):
    assert parse_triples(content, with_source=True) == [(*TRIPLE, source)]


@pytest.mark.parametrize(
    "content",
    [
        "Leiden,Beziehung,Mittel\nangina,treatment,nitrovex",
        "col1,col2,col3\nangina,treatment,nitrovex\nrickets,cause,malnutrition",
        "A,B,C\nangina,Therapie,nitrovex\nrickets,Therapie,calcivar",
        "0,1,2\nangina,treatment,nitrovex",
        "Disease,Link,Thing\nangina,treatment,nitrovex",
        "Malady,Symptom,Treatment\nangina,chest pain,nitrovex",
        "Treatment,Symptom,Disease\nnitrovex,chest pain,angina",
        "angina,nitrovex,treatment\nrickets,malnutrition,cause",
        "foo,bar,baz\nangina,nitrovex,treatment",
        "source,disease,relation,target\np. 4,angina,treatment,nitrovex",
        "Source,Target,Type\nangina,nitrovex,Directed",
        "Source,Target,Type,Label\nangina,nitrovex,therapy,treatment",
        "source,target,weight\nangina,nitrovex,1",
        "id,name,kind\n1,angina,Disease",
    ],
)
def test_unknown_or_ambiguous_header_error_names_columns_option(parse_triples, content):
    with pytest.raises(InputError, match=r"knowledge\.columns.*--columns"):
        parse_triples(content)


@pytest.mark.parametrize(
    "rows",
    [
        [("angina", "Therapie", "nitrovex")],
        [("angina", "Ursache", "Stenose"), ("angina", "Therapie", "a"), ("rickets", "Therapie", "b")],
        [("nitrovex", "interacts with", "calcivar"), TRIPLE],
        [("lesion", "treatment", "excision"), TRIPLE],
        [("lesion", "site", "skin"), TRIPLE],
        [("aspirin", "is a", "drug"), TRIPLE],
        [("angina", "site", "heart"), ("heart", "from", "to")],
        [("1", "site", "2"), ("3", "site", "4")],
    ],
)
def test_headerless_file_keeps_first_row(parse_triples, rows):
    assert parse_triples("\n".join(map(",".join, rows))) == rows


def test_first_row_that_may_be_header_logs_warning(parse_triples, caplog):
    assert len(parse_triples("Angina,Therapie,Nitrovex\nRachitis,Ursache,Mangel")) == 2
    assert "line 1" in caplog.text and "Is it a header?" in caplog.text


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ("Title\nMittel;Leiden;Art\nnitrovex;angina;treatment", ("leiden", "Art", "Mittel")),
        ("nitrovex\tangina\t0.5\ttreatment", (2, 4, 1)),
        ("head,relation,tail,full name\nD1,treatment,nitrovex,angina", ("full_name", None, None)),
        ("disease,treatment\nangina,nitrovex", ("disease", None, None)),
    ],
)
def test_columns_override_detection(parse_triples, content, columns):
    assert parse_triples(content, **dict(zip(("head", "relation", "tail"), columns, strict=True))) == [TRIPLE]


def test_missing_user_column_raises(parse_triples):
    with pytest.raises(InputError, match="columns sets source to 'page'"):
        parse_triples("head,relation,tail\na,site,b", source="page")


def test_two_columns_give_one_message(parse_triples, caplog):
    with pytest.raises(InputError, match="there is no relation column"):
        parse_triples("illness,remedy\n" + "".join(f"a{index},b{index}\n" for index in range(9)))
    assert not caplog.messages


def test_wide_table_gives_triple_for_each_cell(parse_triples):
    content = (
        "Ward list\nid,Disease,Symptom,Treatment,Source\n1,angina,pain,nitrovex,p. 4\n2,rickets,N/A,sun,\n"
    )
    assert parse_triples(content, with_source=True) == [
        ("angina", "Symptom", "pain", "p. 4"),
        ("angina", "Treatment", "nitrovex", "p. 4"),
        ("rickets", "Treatment", "sun", "facts.csv"),
    ]


@pytest.mark.parametrize(
    ("column", "affirmed", "negated"),
    [("negated", "False", "True"), ("is_negated", "", "1"), ("qualifier", "", "NOT"), ("label", "1", "-1")],
)
def test_negated_rows_are_omitted_and_counted(parse_triples, caplog, column, affirmed, negated):
    content = (
        f"head,relation,tail,{column}\nangina,treatment,nitrovex,{affirmed}\n"
        f"angina,treatment,a,{negated}\nangina,treatment,b,{negated}\n"
    )
    assert parse_triples(content) == [TRIPLE]
    [message] = caplog.messages
    assert "2 negated row(s)" in message


@pytest.mark.parametrize(
    ("flag", "message"), [("maybe", 'line 2: "negated" is "maybe"'), ("yes", "no triple")]
)
def test_file_without_affirmed_row_raises(parse_triples, flag, message):
    with pytest.raises(InputError, match=message):
        parse_triples(f"head,relation,tail,negated\na,site,b,{flag}")


def test_parse_option_accepts_names_and_positions():
    assert TripleColumns.parse_option("head=x name, tail = a,b") == TripleColumns(head="x name", tail="a,b")
    assert TripleColumns.parse_option("head=2,relation=1,tail=3") == TripleColumns(head=2, relation=1, tail=3)


@pytest.mark.parametrize(
    "text", ["", "a,b,c", "top=a", "head=a,head=b", "head=a,tail=a", "head=1", "head=0,relation=1,tail=2"]
)
def test_parse_option_rejects_invalid_value(text):
    with pytest.raises(InputError, match="--columns"):
        TripleColumns.parse_option(text)


def test_importing_readers_does_not_import_polars():
    code = "import sys, kg.triples.readers; sys.exit('polars' in sys.modules or 'numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
