import pytest
from typer.testing import CliRunner

from pipeline.cli.main import app


@pytest.fixture
def run_cli():
    """Return a function that runs a command in this process and returns its standard output."""

    def run_command(*arguments):
        return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout

    return run_command


@pytest.fixture(params=["mmcap", "kg_cmi", "baseline"])
def model_directory(request, completed_project):
    return completed_project / f"artifacts/models/{request.param}-demo-0"


@pytest.fixture
def image_file(completed_project):
    return completed_project / "data/small/slake/imgs/demo0/source.jpg"


@pytest.fixture
def flag_all_images(monkeypatch):
    """Return a function that flags every image as out of distribution, regardless of its features."""

    def patch_detector():
        monkeypatch.setattr(
            "pipeline.postprocessing.ood_detector.OODDetector.forward",
            lambda self, features: features.new_zeros(len(features)).bool(),
        )

    return patch_detector
