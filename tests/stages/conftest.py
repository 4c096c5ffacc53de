import shutil
from pathlib import Path

import pytest

from tests.projects import Project
from tests.tiny_checkpoints import create_profile


@pytest.fixture
def stubbed_project(build_once, checkpoints, tmp_path):
    """A project of MMCAP and KG-CMI after `dvc repro`, with a stub for each expensive stage."""

    def run_pipeline(root):
        project = Project.create(root, create_profile(checkpoints))
        project.override_settings({"models": ["mmcap", "kg_cmi"]})
        shutil.copyfile(Path(__file__).with_name("stub_main.py"), project / "stages/__main__.py")
        project.repro()

    return Project(build_once("stubbed", run_pipeline)).copy(tmp_path / "project")


@pytest.fixture
def run_check(stubbed_project, monkeypatch):
    """Return a function that overrides settings of `stubbed_project`, and runs `check` in this process."""
    from stages import check

    def run_with_overrides(overrides=None):
        stubbed_project.override_settings(overrides or {})
        check.run_stage()

    monkeypatch.chdir(stubbed_project.root)
    return run_with_overrides


@pytest.fixture
def add_model_package():
    """Return a function that adds the model `probe`, a renamed copy of the baseline, to a project."""

    def copy_baseline(project):
        package = project / "pipeline/models/probe"
        package.mkdir()
        for file in (project / "pipeline/models/baseline").glob("*.py"):
            source = file.read_text().replace("baseline", "probe").replace("Baseline", "LinearProbe")
            (package / file.name).write_text(source)
        with project.edit_yaml() as params, project.edit_yaml("profiles/tiny.yaml") as profile:
            params["models"].append("probe")
            profile["probe"] = profile["baseline"]

    return copy_baseline
