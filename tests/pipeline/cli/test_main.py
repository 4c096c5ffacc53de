"""The installed `kgvqa` command delegates to the enclosing project's copy of the code."""

import os

import pytest

from pipeline.cli.main import find_project_directory
from pipeline.project.create import create_project
from tests.projects import Project

MARKER = "running the project's copy"


@pytest.fixture
def edited_project(tmp_path):
    """A new project whose `pipeline.load` exits with MARKER."""
    create_project(tmp_path / "project")
    with (tmp_path / "project/pipeline/__init__.py").open("a") as file:
        file.write(f"\ndef load(directory, **options):\n    raise SystemExit({MARKER!r})\n")
    return Project(tmp_path / "project")


@pytest.mark.parametrize("working_directory", [".", "profiles"])
def test_ask_runs_project_copy(edited_project, working_directory):
    project = Project(edited_project / working_directory)
    assert MARKER in project.run("kgvqa", "ask", "model", "scan.png", "Why?", expect_failure=True)


def test_project_input_error_has_no_traceback(edited_project):
    assert "Add a question" in edited_project.run("kgvqa", "ask", "model", "scan.png", expect_failure=True)


def test_init_and_help_run_installed_copy(edited_project, tmp_path):
    (edited_project / "pipeline/__init__.py").write_text("raise SystemExit(1)")
    assert "Usage" in edited_project.run("kgvqa", "--help")
    edited_project.run("kgvqa", "init", tmp_path / "second")
    assert "SystemExit" not in (tmp_path / "second/pipeline/__init__.py").read_text()


def test_model_location_does_not_select_code(edited_project, tmp_path):
    (edited_project / "pipeline/__init__.py").write_text(f"raise SystemExit({MARKER!r})")
    arguments = "ask", edited_project / "artifacts/models/run", "scan.png"
    assert "Add a question" in Project(tmp_path).run("kgvqa", *arguments, expect_failure=True)


def test_project_owned_by_other_user_is_ignored(edited_project, monkeypatch):
    other_user_id = os.geteuid() + 1
    monkeypatch.setattr(os, "geteuid", lambda: other_user_id)
    assert find_project_directory(edited_project / "profiles") is None
    assert find_project_directory(edited_project.root) is None


def test_shared_directory_is_ignored(edited_project):
    edited_project.root.chmod(0o1777)
    assert find_project_directory(edited_project.root) is None


def test_saved_model_directory_is_ignored(edited_project):
    for name in ("config.json", "model.safetensors"):
        (edited_project / name).touch()
    assert find_project_directory(edited_project.root) is None
