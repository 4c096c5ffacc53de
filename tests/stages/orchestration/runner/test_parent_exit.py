"""A stage receives SIGTERM when DVC exits, whether or not DVC's shell remains between them."""

import shlex
import shutil
import subprocess
import sys

import pytest

from tests.processes import list_processes_in, wait_until
from tests.projects import ENVIRONMENT, ROOT

STAGE_SOURCE = """
import os, signal, time
from stages.orchestration.runner.processes import terminate_with_parent

signal.signal(signal.SIGTERM, lambda *_: (os.mkdir("terminated"), os._exit(0)))
terminate_with_parent()
os.mkdir("started")
time.sleep(600)
"""
DVC_SOURCE = (
    "import os, subprocess, sys; subprocess.run([os.getenv('SHELL') or '/bin/sh', '-c', sys.argv[1]])"
)


@pytest.mark.parametrize("shell", ["bash", "sh", ""])
@pytest.mark.parametrize("suffix", ["", "; exit"], ids=["simple_command", "shell_remains"])
def test_stage_receives_sigterm_when_dvc_is_killed(tmp_path, shell, suffix):
    command = shlex.join([sys.executable, "-c", STAGE_SOURCE]) + suffix
    environment = ENVIRONMENT | {"PYTHONPATH": str(ROOT), "SHELL": shutil.which(shell) or ""}
    with subprocess.Popen([sys.executable, "-c", DVC_SOURCE, command], cwd=tmp_path, env=environment) as dvc:
        wait_until((tmp_path / "started").exists)
        assert not (tmp_path / "terminated").exists()
        dvc.kill()
    wait_until(lambda: not list_processes_in(tmp_path))
    assert (tmp_path / "terminated").exists()
