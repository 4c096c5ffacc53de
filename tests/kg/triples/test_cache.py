import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest

from kg.errors import InputError
from kg.triples import cache
from kg.triples.readers import TripleColumns
from kg.triples.store import open_store


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setenv("KGVQA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "MIN_CACHED_BYTES", 0)
    monkeypatch.setattr(cache, "TIMESTAMP_RESOLUTION_NS", -(10**9))
    for name in ("read_triples", "_hash_file"):
        monkeypatch.setattr(cache, name, Mock(wraps=getattr(cache, name)))
    (tmp_path / "data").mkdir()
    (tmp_path / "data/facts.csv").write_text("head,relation,tail\ncyst,site,liver\n")
    return tmp_path / "data/facts.csv"


def read_tails(path, columns=None):
    return [triple.tail for triple in open_store(path, columns).find_triples()]


def count_indexes():
    return len(list(cache.get_cache_directory().glob("*/")))


def test_unchanged_file_is_not_read_or_hashed_again(path):
    assert open_store(path).to_table().equals(open_store(path).to_table())
    assert cache.read_triples.call_count == cache._hash_file.call_count == 1


def test_recently_modified_file_is_hashed_again(path, monkeypatch):
    monkeypatch.setattr(cache, "TIMESTAMP_RESOLUTION_NS", 10**12)
    assert read_tails(path) == read_tails(path)
    assert (cache.read_triples.call_count, cache._hash_file.call_count) == (1, 2)


def test_copy_shares_index(path, tmp_path):
    assert read_tails(path) == read_tails(shutil.copy(path, tmp_path))
    assert cache.read_triples.call_count == count_indexes() == 1


def test_edit_with_same_size_and_mtime_replaces_index(path):
    previous_store, status = open_store(path), path.stat()
    while path.stat().st_ctime_ns == status.st_ctime_ns:
        path.write_text("head,relation,tail\ncyst,site,ovary\n")
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert read_tails(path) == ["ovary"]
    assert count_indexes() == 1
    assert previous_store.find_triples("cyst")[0].tail == "liver"


def test_columns_and_added_files_invalidate_index(path):
    assert read_tails(path.parent) == ["liver"]
    assert read_tails(path.parent, TripleColumns(head="tail", tail="head")) == ["cyst"]
    path.with_name("more.csv").write_text("gout,site,toe\n")
    assert read_tails(path.parent) == ["liver", "toe"]


def test_index_of_deleted_file_is_deleted(path):
    open_store(path)
    open_store(path.rename(path.with_name("renamed.csv")))
    assert count_indexes() == 1


def test_only_user_can_read_cache_and_input_directory_is_unchanged(path):
    open_store(path)
    assert cache.get_cache_directory().stat().st_mode & 0o777 == 0o700
    assert list(path.parent.iterdir()) == [path]


def test_concurrent_opens_index_once(path):
    with ThreadPoolExecutor(4) as executor:
        assert list(executor.map(read_tails, [path] * 4)) == [["liver"]] * 4
    assert cache.read_triples.call_count == 1


def test_interrupted_indexing_leaves_no_partial_index(path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "fsync", Mock(side_effect=KeyboardInterrupt))
        open_store(path)
    assert read_tails(path) == ["liver"]
    assert count_indexes() == 1


@pytest.mark.parametrize("pattern", ["*/names.npy", "*.json"])
def test_truncated_cache_file_is_rebuilt(path, pattern):
    open_store(path)
    [file] = cache.get_cache_directory().glob(pattern)
    os.truncate(file, file.stat().st_size - 1)
    assert read_tails(path) == ["liver"]


def test_file_modified_during_indexing_raises(path, monkeypatch):
    monkeypatch.setattr(cache, "build_index", lambda table: path.write_text("gout,site,toe\n"))
    with pytest.raises(InputError, match="changed while it was read"):
        open_store(path)


def test_unwritable_cache_falls_back_to_memory(path, monkeypatch, caplog):
    monkeypatch.setenv("KGVQA_CACHE_DIR", str(path))
    assert read_tails(path) == ["liver"]
    assert "Set KGVQA_CACHE_DIR" in caplog.text


def test_small_file_is_not_cached(path, monkeypatch):
    monkeypatch.setattr(cache, "MIN_CACHED_BYTES", 1000)
    assert read_tails(path) == ["liver"]
    assert not cache.get_cache_directory().exists()
