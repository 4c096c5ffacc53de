"""The install recipe, run in a temporary directory with generated wheels and no network."""

import os
import shutil
import subprocess
import sys
from zipfile import ZipFile

import pytest

from tests.projects import ROOT

CUDA_PACKAGES = ["cuda_toolkit", "nvidia_cublas", "triton"]
PYPI_PACKAGES = {"torch-1", "torchvision-1", *(f"{name}-1" for name in CUDA_PACKAGES)}
CPU_PACKAGES = {"torch-1+cpu", "torchvision-1+cpu"}
BUILD_BACKEND = """
import shutil
def build_editable(directory, config_settings=None, metadata_directory=None):
    shutil.copy("pypi/project/project-1-py3-none-any.whl", directory)
    return "project-1-py3-none-any.whl"
"""


@pytest.fixture
def run_make(tmp_path):
    for name in ("Makefile", ".python-version"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "requirements.txt").write_text("nvidia-ml-py==1\npysbd==1\ntorch==1\ntorchvision==1\n")
    (tmp_path / "backend.py").write_text(BUILD_BACKEND)
    (tmp_path / "pyproject.toml").write_text(
        '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    )
    environment = {
        "PATH": os.environ["PATH"],
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_INDEX_URL": (tmp_path / "pypi").as_uri(),
        "PYTHONDONTWRITEBYTECODE": "1",
    }

    def run_make(*arguments, expect_failure=False):
        options = f"PYTHON={sys.executable}", f"TORCH_CPU_INDEX={(tmp_path / 'cpu').as_uri()}"
        result = subprocess.run(
            ["make", *options, *arguments], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert bool(result.returncode) == expect_failure, result.stderr
        return result.stdout + result.stderr

    return run_make


def write_wheel(index_directory, name, version="1", requirements=()):
    directory, info = index_directory / name.replace("_", "-"), f"{name}-{version}.dist-info"
    directory.mkdir(parents=True, exist_ok=True)
    fields = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {item}" for item in requirements)]
    with ZipFile(file := directory / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}.py", "")
        wheel.writestr(f"{info}/METADATA", "\n".join(["Metadata-Version: 2.1", *fields]))
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any")
        wheel.writestr(f"{info}/RECORD", f"{name}.py,,\n{info}/METADATA,,\n{info}/WHEEL,,\n{info}/RECORD,,")
    with (directory / "index.html").open("a") as page:
        page.write(f'<a href="{file.as_uri()}">{file.name}</a>')


@pytest.mark.parametrize(
    ("installed_version", "arguments", "uses_cpu_index", "uninstalls"),
    [
        ("1", ["install"], False, False),
        ("1", ["install", "TORCH=cpu"], True, True),
        ("1+cpu", ["install"], True, False),
        ("1+cpu", ["install", "TORCH=pypi"], False, True),
        ("1+cpu", ["install-gpu"], False, True),
    ],
)
def test_torch_defaults_to_installed_build(
    run_make, tmp_path, installed_version, arguments, uses_cpu_index, uninstalls
):
    (tmp_path / f".venv/lib/python3/site-packages/torch-{installed_version}.dist-info").mkdir(parents=True)
    commands = run_make("--dry-run", *arguments)
    assert ("--index-url" in commands, "pip uninstall" in commands) == (uses_cpu_index, uninstalls)


@pytest.mark.parametrize(("setting", "message"), [("TORCH=gpu", "cpu or pypi"), ("OS=Windows_NT", "WSL")])
def test_unsupported_setting_is_refused(run_make, setting, message):
    assert message in run_make("--dry-run", setting, expect_failure=True)


def test_recipes_cache_bytecode(run_make, tmp_path):
    (tmp_path / "module.py").touch()
    run_make("--eval=probe: ; $(PYTHON) -c 'import module'", "probe")
    assert list(tmp_path.glob("__pycache__/module.*.pyc"))


@pytest.mark.slow
def test_switching_torch_replaces_packages(run_make, tmp_path):
    for name in (*CUDA_PACKAGES, "nvidia_ml_py", "project", "pysbd", "torchvision"):
        write_wheel(tmp_path / "pypi", name)
    write_wheel(tmp_path / "pypi", "scispacy", "0.6.2")
    write_wheel(tmp_path / "pypi", "torch", requirements=CUDA_PACKAGES)
    for name, version in (("torch", "1+cpu"), ("torch", "2+cpu"), ("torchvision", "1+cpu")):
        write_wheel(tmp_path / "cpu", name, version)

    def assert_installed(expected):
        actual = {path.stem for path in tmp_path.glob(".venv/lib/*/site-packages/*.dist-info")}
        common_packages = {"nvidia_ml_py-1", "project-1", "pysbd-1", "scispacy-0.6.2"}
        assert {name for name in actual if not name.startswith("pip-")} == expected | common_packages
        assert "pip install" not in run_make("install")

    for build, expected in (("cpu", CPU_PACKAGES), ("pypi", PYPI_PACKAGES), ("cpu", CPU_PACKAGES)):
        run_make("install", f"TORCH={build}")
        assert_installed(expected)
    run_make("install", "TORCH=pypi", f"PIP_INDEX_URL={(tmp_path / 'missing').as_uri()}", expect_failure=True)
    run_make("install")  # the failed switch must have removed the stamp
    assert_installed(PYPI_PACKAGES)
    bytecode_files = tmp_path.glob(".venv/lib/*/site-packages/__pycache__/*")
    assert {file.name.partition(".")[0] for file in bytecode_files} == {"pysbd"}
