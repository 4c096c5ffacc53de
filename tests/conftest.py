import json
import os
from tempfile import TemporaryDirectory

import pytest
from filelock import FileLock
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

CACHE_DIRECTORY = TemporaryDirectory(prefix="kgvqa-test-cache-")  # in place of the user's; deleted at exit
os.environ["KGVQA_CACHE_DIR"] = CACHE_DIRECTORY.name

if os.environ.get("PYTEST_XDIST_WORKER"):  # one CPU core for each xdist worker
    os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture(scope="session")
def build_once(tmp_path_factory):
    """Return a function that builds a directory once and shares it between xdist workers."""
    base_directory = tmp_path_factory.getbasetemp()
    if os.environ.get("PYTEST_XDIST_WORKER"):
        base_directory = base_directory.parent

    def build_directory(name, populate_directory):
        with FileLock(base_directory / f"{name}.lock"):
            if not (base_directory / f"{name}.done").exists():
                populate_directory(base_directory / name)
                (base_directory / f"{name}.done").touch()
        return base_directory / name

    return build_directory


@pytest.fixture(scope="session")
def checkpoints(build_once):
    def populate_checkpoints(directory):
        from pipeline.data.datasets.synthetic.generate import generate_demo
        from tests.tiny_checkpoints import write_checkpoints
        from tests.tiny_vlms import write_vlm

        corpus = directory / "text"
        generate_demo(corpus, scale=0.03)
        files = [corpus / "slake/train.json", corpus / "roco/data/train/radiology/captions.txt"]
        texts = [file.read_text() for file in files]
        write_checkpoints(directory, texts)
        write_vlm(directory / "smolvlm", "smolvlm", texts)

    return build_once("checkpoints", populate_checkpoints)


@pytest.fixture(scope="session")
def completed_project(build_once, checkpoints):
    """A read-only project of tiny models after `dvc repro`. Tests that modify it use `project`."""
    from tests.projects import Project
    from tests.tiny_checkpoints import create_profile

    def run_pipeline(root):
        Project.create(root, create_profile(checkpoints)).repro()

    return Project(build_once("completed", run_pipeline))


@pytest.fixture
def project(completed_project, tmp_path):
    return completed_project.copy(tmp_path / "project")


@pytest.fixture(params=["simulated", "hardware"])
def cuda_device(request):
    """A simulated CUDA device on every machine, and a physical one where available."""
    import torch

    from tests.simulated_cuda import simulate_cuda

    if request.param == "simulated":
        with simulate_cuda():
            yield torch.device("cuda:1")
    elif torch.cuda.is_available():
        yield torch.device("cuda", torch.cuda.device_count() - 1)
    else:
        pytest.skip("needs a CUDA GPU")


@pytest.fixture(scope="session")
def model_factory(checkpoints, tmp_path_factory):
    from tests.model_factory import ModelFactory

    directory = tmp_path_factory.mktemp("models")
    graph = {"nodes": ["root", "lung", "liver", "cyst", "nodule"], "edges": [[0, 1], [0, 2], [2, 3], [1, 4]]}
    (directory / "graph.json").write_text(json.dumps(graph))
    factory = ModelFactory(checkpoints, directory)
    factory.create_stage_one().save_pretrained(directory / "stage_one")
    return factory
