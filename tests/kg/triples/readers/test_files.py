import bz2
import gzip
import lzma
from compression import zstd

import pytest

from kg.errors import InputError
from kg.triples.readers import read_triples
from kg.triples.readers.files import MAX_TOTAL_BYTES


def test_directory_skips_hidden_unrelated_and_duplicate_files(tmp_path):
    for name in ("b.tsv", "a.csv", "a.csv.gz", "._a.csv", "README.txt"):
        (tmp_path / name).write_text("Cyst,site,Liver\n")
    assert read_triples(tmp_path)["source"].to_list() == ["a.csv", "b.tsv"]


@pytest.mark.parametrize(("name", "message"), [("absent.csv", "does not exist"), (".", "has no file")])
def test_path_without_triples_raises(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        read_triples(tmp_path / name)


def test_spreadsheet_error_names_csv(parse_triples):
    with pytest.raises(InputError, match="CSV UTF-8"):
        parse_triples(b"PK", "facts.xlsx")


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma), ("zst", zstd)])
def test_compressed_file_is_read_unless_truncated(parse_triples, suffix, module):
    content = module.compress(b"Cyst\tsite\tLiver\n")
    assert parse_triples(content, f"a.tsv.{suffix}") == [("Cyst", "site", "Liver")]
    with pytest.raises(InputError, match="cannot be read"):
        parse_triples(content[:-5], f"a.tsv.{suffix}")


def test_normalization_preserves_superscripts(parse_triples):
    assert parse_triples("Sjo\u0308gren,count,4 ×\u00a0 10⁹/L\n") == [("Sjögren", "count", "4 × 10⁹/L")]


def test_relation_spellings_are_unified(parse_triples):
    triples = parse_triples("a,Part_of.,b\nc,part of,d\na,part of,b\n")
    assert triples == [("a", "part of", "b"), ("c", "part of", "d")]


def test_oversized_file_raises_before_parsing(tmp_path):
    with (tmp_path / "facts.csv").open("wb") as file:
        file.truncate(MAX_TOTAL_BYTES + 1)
    with pytest.raises(InputError, match="the limit of 4 GB"):
        read_triples(tmp_path)


def test_decompressed_size_is_limited(parse_triples, monkeypatch):
    monkeypatch.setattr("kg.triples.readers.files.MAX_TOTAL_BYTES", 1000)
    with pytest.raises(InputError, match="larger than the limit"):
        parse_triples(gzip.compress(b"a,site,b\n" * 1000), "a.csv.gz")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "a,site,b\nc,site,d\ne,site,f"),
        ("a.csv", "malformed\n" * 4),
        ("a.ttl", "<a> <b> <c>,<d>,<e>."),
    ],
)
def test_triple_count_above_limit_raises(parse_triples, monkeypatch, name, content):
    monkeypatch.setattr("kg.triples.readers.files.MAX_TRIPLES", 2)
    assert len(parse_triples("head,relation,tail\na,site,b\nc,site,d\n")) == 2
    with pytest.raises(InputError, match="limit of 2 triples"):
        parse_triples(content, name)
