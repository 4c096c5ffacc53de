import ast
import shutil
from contextlib import chdir
from pathlib import Path

import pytest

from pipeline.paths import ARTIFACTS
from pipeline.project.create import create_project
from pipeline.registry import list_model_names
from stages.orchestration.runner.code_fingerprint import CodeFingerprinter
from stages.orchestration.runner.declaration import get_stage_id, read_declaration, read_yaml
from tests.projects import ROOT

STAGES = read_yaml(ROOT / "dvc.yaml")["stages"]
MODELS = list_model_names()
SOURCE_PACKAGES = ("kg", "pipeline", "stages")


@pytest.fixture(autouse=True)
def source_copy(build_once, tmp_path, monkeypatch):
    """Set the working directory to a copy of the source code, with a populated syntax cache."""

    def populate_project(root):
        create_project(root)
        with chdir(root):
            compute_fingerprints()

    monkeypatch.chdir(shutil.copytree(build_once("source", populate_project), tmp_path / "source"))


def compute_fingerprints():
    fingerprinter = CodeFingerprinter()
    return {name: fingerprinter.compute_fingerprint(name) for name in STAGES}


def list_closure(stage_name, models=()):
    return set(CodeFingerprinter().collect_digests(stage_name, models))


def test_comments_docstrings_and_formatting_change_no_fingerprint():
    expected = compute_fingerprints()
    for path in (path for package in SOURCE_PACKAGES for path in Path(package).rglob("*.py")):
        tree = ast.parse(path.read_text())
        for node in ast.walk(tree):
            if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
                node.body[: bool(ast.get_docstring(node))] = [ast.Expr(ast.Constant("Another docstring."))]
        path.write_text(f"# A comment.\n\n{ast.unparse(tree)}\n")
    assert compute_fingerprints() == expected


@pytest.mark.parametrize(
    ("path", "expected_stages"),
    [
        ("pipeline/training/trainer.py", {"pretrain", "finetune"}),
        ("kg/transe/train.py", {"embed_graph"}),
        ("pipeline/reporting/page.html", {"report"}),
        ("pipeline/evaluation/metrics/text.py", {"evaluate", "evaluate_transfer", "evaluate_external"}),
        ("pipeline/cli/main.py", set()),
        ("stages/orchestration/runner/main.py", set()),
        ("pipeline/paths.py", set()),
        ("pipeline/postprocessing/fitting.py", {"postprocess"}),
    ],
)
def test_code_edit_changes_fingerprints_of_importing_stages(path, expected_stages):
    original_fingerprints = compute_fingerprints()
    Path(path).write_text(Path(path).read_text() + "EDITED = True\n")
    assert {
        name
        for name, fingerprint in compute_fingerprints().items()
        if fingerprint != original_fingerprints[name]
    } == expected_stages


def test_closure_includes_function_imports_but_not_type_checking_imports():
    Path("stages/example.py").write_text(
        "if TYPE_CHECKING:\n    from . import report\ndef run_stage():\n    from . import link\n"
    )
    closure = list_closure("example")
    assert {"stages/link.py", "kg/linking/link.py", "kg/linking/__init__.py"} <= closure
    assert "stages/report.py" not in closure


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("stage_name", ["finetune", "predict"])
def test_model_closure_has_no_other_model_metric_or_report(stage_name, model):
    closure = list_closure(stage_name, [model])
    assert {path.as_posix() for path in Path("pipeline/models", model).rglob("*.py")} <= closure
    other_models = (f"pipeline/models/{name}/" for name in MODELS if name != model)
    excluded_prefixes = (*other_models, "pipeline/evaluation/metrics/", "pipeline/reporting/", "kg/linking/")
    assert [path for path in closure if path.startswith(excluded_prefixes)] == []


@pytest.mark.parametrize("model", MODELS)
def test_training_closure_has_no_reader_or_postprocessing(model):
    closure = list_closure("finetune", [model]) | list_closure("pretrain")
    excluded_prefixes = (
        "pipeline/graph_answers/", "pipeline/postprocessing/", "pipeline/evaluation/",
        "pipeline/data/tables/", "pipeline/data/datasets/", "stages/orchestration/", "kg/",
    )  # fmt: skip
    assert [path for path in closure if path.startswith(excluded_prefixes)] == ["kg/errors.py"]


def test_dvc_yaml_depends_on_records_and_no_source_file():
    for name, entry in STAGES.items():
        if name == "fingerprint_demo":  # it writes the first record
            continue
        arguments = ["x"] * ("foreach" in entry or len(entry.get("matrix", [])))
        dependencies = read_declaration(name, arguments).dependencies
        assert all(path.parts[0] in ("artifacts", "data") for path in dependencies)
        if not entry.get("always_changed"):
            assert dependencies[0] == ARTIFACTS.get_stage_record(get_stage_id(name, *arguments))
