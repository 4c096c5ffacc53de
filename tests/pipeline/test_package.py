"""The top-level names of the installed package, and their lazy imports."""

import subprocess
import sys
from pathlib import Path

import pytest

from stages.orchestration.runner import code_fingerprint
from tests.kg.factories import format_term
from tests.projects import ROOT

SCRIPT = """
import sys, kgvqa
assert "link_entities" in dir(kgvqa.kg) and not hasattr(kgvqa, "missing") and not hasattr(kgvqa.kg, "missing")
assert not {"numpy", "polars", "spacy", "torch"} & sys.modules.keys()
from kgvqa.kg import link_entities
assert callable(link_entities) and not {"kg", "pipeline"} & sys.modules.keys()
print(*kgvqa.kg.load_graph("terms.obo").nodes["name"])
"""


def test_installed_package_imports_kg_lazily(tmp_path):
    (tmp_path / "terms.obo").write_text(format_term("X:0", "lung"))
    assert subprocess.check_output([sys.executable, "-c", SCRIPT], cwd=tmp_path, text=True) == "lung\n"


def test_stage_closures_exclude_library_modules(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    monkeypatch.setattr(code_fingerprint, "CACHE_DIRECTORY", tmp_path)
    fingerprinter = code_fingerprint.CodeFingerprinter()
    stages = [path.stem for path in Path("stages").glob("[!_]*.py")]
    closure = {path for stage in stages for path in fingerprinter.collect_digests(stage)}
    library_modules = {"kg/graph.py", "kg/linking/api.py", "pipeline/captioning.py"}
    assert "kg/linking/link.py" in closure and closure.isdisjoint(library_modules)
    assert all(Path(path).is_file() for path in library_modules)


@pytest.mark.parametrize(
    "statement",
    [
        "import pipeline",
        "import pipeline.cli.main",
        "runpy.run_module('stages')",
        "runpy.run_module('pipeline.project.prepare')",
    ],
)
def test_native_windows_is_refused(statement):
    # Windows has no `fcntl`, and None makes its import fail.
    script = f"import runpy, sys; sys.platform = 'win32'; sys.modules['fcntl'] = None; {statement}"
    result = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)
    (message,) = result.stderr.splitlines()
    assert result.returncode == 1 and "native Windows" in message and "WSL" in message
