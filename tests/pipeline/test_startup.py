import gc
import subprocess
import sys
from types import SimpleNamespace

import pytest

from pipeline import startup


@pytest.fixture
def environment(monkeypatch):
    monkeypatch.setattr(startup, "os", SimpleNamespace(environ={}))
    monkeypatch.setattr(startup.atexit, "register", lambda function: None)
    return startup.os.environ


def test_configure_process_limits_spinning_by_default(environment):
    startup.configure_process()
    assert environment == {"OMP_WAIT_POLICY": "PASSIVE", "GOMP_SPINCOUNT": "1000"}


@pytest.mark.parametrize(
    "setting", [{"OMP_WAIT_POLICY": "ACTIVE"}, {"GOMP_SPINCOUNT": "5"}, {"KMP_BLOCKTIME": "200"}]
)
def test_configure_process_adds_nothing_to_user_setting(environment, setting):
    environment.update(setting)
    startup.configure_process()
    assert environment == setting


@pytest.mark.parametrize("module", ["pipeline.cli.main", "stages.orchestration.runner.main"])
def test_entry_point_import_loads_no_openmp_runtime(module):
    code = f"import sys, {module}; print(sys.modules.keys() & {{'torch', 'numba', 'sklearn'}})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_exit_preserves_output_error_message_and_status():
    code = "from pipeline.startup import *; configure_process(); print('output'); sys.exit('message')"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert (result.returncode, result.stdout, result.stderr) == (1, "output\n", "message\n")


@pytest.mark.slow
def test_inference_import_skips_optional_packages_and_supports_timm():
    code = """
from pipeline.startup import *
import_transformers_for_inference()
assert not sys.modules.keys() & {*OPTIONAL_PACKAGES}
import scipy.linalg, torch, transformers as hf
network = hf.AutoModel.from_config(hf.TimmWrapperConfig(architecture="resnet10t"))
print(network(torch.zeros(2, 3, 32, 32)).last_hidden_state.shape[1])
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "512"


def test_pause_garbage_collection_resumes_after_error():
    with pytest.raises(KeyError), startup.pause_garbage_collection():
        assert not gc.isenabled()
        raise KeyError
    assert gc.isenabled()
