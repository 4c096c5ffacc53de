import subprocess
from pathlib import Path

import pytest

from benchmarks.results.record import (
    RECORD_FILE,
    TABLE_PATTERN,
    get_clean_commit,
    read_tables,
    record_experiment,
    render_documents,
)
from pipeline.errors import InputError
from tests.projects import ENVIRONMENT, ROOT


def test_docs_show_every_recorded_table_as_recorded():
    documents = render_documents(ROOT)
    assert documents == {file: file.read_text() for file in documents}
    table_names = {match[2] for text in documents.values() for match in TABLE_PATTERN.finditer(text)}
    assert read_tables(ROOT).keys() <= table_names


def test_recording_replaces_only_its_own_tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    RECORD_FILE.parent.mkdir()
    markers = [f"<!-- table: {name} -->\n99\n<!-- end -->" for name in ("first", "second", "provenance")]
    (readme := Path("README.md")).write_text("\nText.\n".join(markers))

    def record_score(name, commit, score):
        tables = {name: [{"Model": "KG-CMI", "Accuracy": score}]}
        record_experiment(name, {"commit": commit, "machine": "A CPU", "tables": tables})
        return readme.read_text().split("\nText.\n")

    assert "Not measured." in record_score("first", "aaa", "80.0")[1]
    record_score("second", "bbb", "70.0")
    first, second, provenance = record_score("first", "ccc", "81.0")
    assert first == (
        "<!-- table: first -->\n\n| Model | Accuracy |\n|---|--:|\n| KG-CMI | 81.0 |\n\n<!-- end -->"
    )
    assert "| KG-CMI | 70.0 |" in second
    assert "| `first` | `ccc` | A CPU |\n| `second` | `bbb` | A CPU |" in provenance


def test_uncommitted_code_is_refused_but_edited_docs_are_not(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for arguments in (["init"], ["commit", "--allow-empty", "--message", "Start"]):
        subprocess.run(["git", *arguments, "--quiet"], env=ENVIRONMENT, check=True)
    Path("README.md").touch()
    assert subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).startswith(get_clean_commit())
    Path("studies.yaml").touch()
    with pytest.raises(InputError, match=r"studies\.yaml"):
        get_clean_commit()
