import pytest

from pipeline.project.create import create_project
from tests.projects import Project


@pytest.fixture
def new_project(tmp_path):
    create_project(tmp_path / "project")
    return Project(tmp_path / "project")
