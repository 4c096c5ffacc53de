"""Project creation, from a source checkout and from a wheel."""

import shutil
import subprocess
import sys
import zipfile

import pytest

from pipeline.errors import InputError
from pipeline.project.create import create_project
from tests.projects import ROOT


def read_project_files(root):
    command = ["git", "ls-files", "--others", "--exclude-standard"]
    names = subprocess.check_output(command, cwd=root, text=True).splitlines()
    return {name: (root / name).read_bytes() for name in names}


@pytest.mark.parametrize("name", ["notes.txt", ".hidden"])
def test_create_project_rejects_nonempty_directory(tmp_path, name):
    (tmp_path / name).touch()
    with pytest.raises(InputError, match="not an empty directory"):
        create_project(tmp_path)


def test_wheel_has_one_package_and_creates_complete_project(new_project, tmp_path):
    source_directory, site_directory = new_project.copy(tmp_path / "source").root, tmp_path / "site"
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source_directory)
    build_command = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--skip-dependency-check"]
    subprocess.run(build_command, cwd=source_directory, check=True, capture_output=True)
    zipfile.ZipFile(next(source_directory.glob("dist/*.whl"))).extractall(site_directory)
    assert {path.name.partition("-")[0] for path in site_directory.iterdir()} == {"kgvqa"}

    script = "import kgvqa.kg.errors, kgvqa.cli.main as cli; print(cli.__file__); cli.main()"
    output = subprocess.check_output(
        [sys.executable, "-c", script, "init", tmp_path / "new"], cwd=site_directory, text=True
    )
    assert output.startswith(str(site_directory))
    assert read_project_files(tmp_path / "new") == read_project_files(new_project.root)
