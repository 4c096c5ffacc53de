import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.data.tables.table_io import normalize_id, read_rows
from pipeline.errors import InputError

HEADER = "question,answer\n"


def read_answers(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return [row.get_text("answer") for row in read_rows(path, ["question", "answer"])]


def test_csv_values_are_not_type_converted(tmp_path):
    answers = ["NA", "None", "null", "007", "2", "2.50", "1e3", "TRUE"]
    content = HEADER + "".join(f"What?,{answer}\n" for answer in answers)
    assert read_answers(tmp_path / "q.csv", content) == answers


def test_json_numbers_keep_trailing_zeros(tmp_path):
    assert read_answers(tmp_path / "q.jsonl", '{"question": "How wide?", "answer": 2.50}') == ["2.50"]


@pytest.mark.parametrize(
    ("file_name", "content", "message"),
    [
        ("q.csv", "", 'no column named "question"'),
        ("q.csv", f"{HEADER}Left, or right?,Left\n", "line 2: more cells than the table's 2"),
        ("q.csv", f'{HEADER}"Two\nlines?",a\n"Open,b\nWhy?,c\n', "line 4: .* Close each"),
        ("q.csv", f"{HEADER}Größe?,a\n".encode("cp1252"), "not UTF-8"),
        ("q.csv", "question,answer,Answer\n", 'two columns are named "answer"'),
        ("q.json", '[{"question": "What?", "answer": ["a"]}]', 'row 1: "answer" contains a list'),
        ("q.json", '{"rows": []}', "not a list of rows"),
        ("q.json", "{}\n{}\n", "line 2: not valid JSON.* Name the file .jsonl"),
        ("q.jsonl", "[\n{}\n]", "line 1: not valid JSON.* Name the file .json if"),
        ("q.jsonl", '\n{"question": \n', "line 2: not valid JSON"),
        ("q.parquet", "version https", "not a readable Parquet file"),
        ("q.xlsx", b"PK", "Save it as one of: .csv"),
    ],
)
def test_parse_error_names_file_and_line(tmp_path, file_name, content, message):
    with pytest.raises(InputError, match=f"{file_name}: .*{message}"):
        read_answers(tmp_path / file_name, content)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('question\tanswer\nSign?\t"Halo\nOrgan?\tLiver\nSize?\t2"\n', ['"Halo', "Liver", '2"']),
        ('question\tanswer\n"Halo sign?\t2"\n', ['2"']),
        ('question|answer\nSign?|"Halo\nOrgan?|Liver\n', ['"Halo', "Liver"]),
        (f'{HEADER}Sign?,"Halo" sign\nSide?,"Left, upper"\n', ['"Halo" sign', "Left, upper"]),
        ('question\tanswer\nSign?\t"Two\nlines, ""quoted"""\n', ['Two\nlines, "quoted"']),
    ],
)
def test_unescaped_quotes_are_literal(tmp_path, caplog, content, expected):
    assert read_answers(tmp_path / "q.txt", content) == expected
    assert not caplog.text


@given(st.lists(st.from_regex(r'"?[ab]{1,3}( "?[ab]"?)?', fullmatch=True), min_size=1, max_size=6))
def test_unquoted_tsv_keeps_every_row(tmp_path_factory, answers):
    content = "question\tanswer\n" + "".join(f"What?\t{answer}\n" for answer in answers)
    parsed_answers = read_answers(tmp_path_factory.mktemp("table") / "q.tsv", content)
    assert [answer.strip('"') for answer in parsed_answers] == [answer.strip('"') for answer in answers]


def test_ambiguous_multiline_csv_cell_warns(tmp_path, caplog):
    assert len(read_answers(tmp_path / "q.csv", f'{HEADER}Sign?,"Halo\nSize?,2"\n')) == 1
    assert "lines 2 to 3 were read as one row" in caplog.text


def test_stray_quote_in_quoted_csv_raises(tmp_path):
    with pytest.raises(InputError, match=r"line 2: .* double the quotes"):
        read_answers(tmp_path / "q.csv", f'{HEADER}"Sign?","The "halo" sign"\n')


@pytest.mark.parametrize(
    ("overrides", "expected"), [({}, "from alias"), ({"prediction": "Model Output"}, "from override")]
)
def test_aliases_and_overrides_select_columns(tmp_path, overrides, expected):
    path = tmp_path / "predictions.jsonl"
    path.write_text('{"question_id": 17.0, "text": "from alias", "model_output": "from override"}')
    aliases = {"id": ["qid", "question_id"], "prediction": ["text"]}
    (row,) = read_rows(path, ["id", "prediction"], aliases=aliases, overrides=overrides)
    assert (normalize_id(row.get_text("id")), row.get_text("prediction")) == ("17", expected)


def test_missing_column_error_has_only_callers_hint(tmp_path):
    path = tmp_path / "predictions.csv"
    path.write_text("id,output\n1,yes\n")
    with pytest.raises(InputError, match=r'no column named "prediction"; found id, output\. Use --column\.$'):
        list(read_rows(path, ["id", "prediction"], missing_column_hint="Use --column."))


@pytest.mark.parametrize(
    ("identifier", "expected"),
    [
        (" 310.00", "310"),
        ("310", "310"),
        ("3.1e+02", "310"),
        ("31e2", "31e2"),
        ("007", "007"),
        ("1.10", "1.10"),
        ("1.2.0", "1.2.0"),
        ("Q1.0", "Q1.0"),
    ],
)
def test_normalize_id(identifier, expected):
    assert normalize_id(identifier) == expected
