import pytest

from kg.triples.readers import TripleColumns, read_triples


@pytest.fixture
def parse_triples(tmp_path):
    """Return a function that writes a file and reads its (head, relation, tail) rows."""

    def parse_content(content, name="facts.csv", with_source=False, **columns):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        table = read_triples(tmp_path / name, TripleColumns(**columns))
        return (table if with_source else table.drop("source")).rows()

    return parse_content
