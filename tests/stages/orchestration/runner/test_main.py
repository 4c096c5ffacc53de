"""On a full disk, every stage exits with an error message and no traceback."""

import errno
import os
import re
import sqlite3
from pathlib import Path
from unittest.mock import Mock

import pytest

from stages.orchestration.runner import main as runner
from stages.orchestration.runner.declaration import read_yaml
from tests.projects import ROOT

SCRIPT = Path(__file__).with_name("run_without_disk_space.py")
STAGES = read_yaml(ROOT / "dvc.yaml")["stages"]
# The test project needs none of these.
SKIPPED_STAGES = {
    "predict_transfer",
    "evaluate_transfer",
    "triples",
    "read_scoring",
    "evaluate_external",
    "fit_graph_answers",
    "encode_model_images",
    "retrieve_facts",
}
LIGHT_STAGES = {"check", "read_terminology", "read_questions", "split", "audit", "evaluate", "card", "report"}


@pytest.fixture
def run_failing_stage(monkeypatch):
    """Return a function that runs `main` with a stage that raises the given exception."""
    monkeypatch.setattr(runner, "logging", Mock())
    monkeypatch.delenv("DVC_ROOT", raising=False)

    def run_main(error):
        monkeypatch.setattr(runner, "execute_stage", Mock(side_effect=error))
        runner.main()

    return run_main


@pytest.mark.parametrize(
    "error",
    [
        OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)),
        OSError(errno.EDQUOT, os.strerror(errno.EDQUOT)),
        sqlite3.OperationalError("database or disk is full"),
        FileNotFoundError(errno.ENOENT, "No usable temporary directory found in ['/tmp']"),
    ],
)
def test_full_disk_error_exits_with_message(run_failing_stage, error):
    with pytest.raises(SystemExit, match="disk is full"):
        run_failing_stage(error)


def test_unexpected_error_keeps_its_traceback(run_failing_stage):
    with pytest.raises(ZeroDivisionError):
        run_failing_stage(ZeroDivisionError())


@pytest.mark.parametrize(
    "stage_names",
    [
        pytest.param(LIGHT_STAGES, id="light"),
        pytest.param(STAGES.keys() - LIGHT_STAGES - SKIPPED_STAGES, id="other", marks=pytest.mark.slow),
    ],
)
def test_failed_write_in_each_stage_exits_with_message(project, stage_names):
    def format_command(name):
        entry = STAGES[name]
        template_values = {"key": "demo", "item.model": "kg_cmi", "item.dataset": "demo", "item.seed": "0"}
        command = entry.get("do", entry)["cmd"].removeprefix("python -m stages ")
        return re.sub(r"\$\{(.+?)\}", lambda match: template_values[match[1]], command)

    # Run in reverse order, since a failed stage produces no input for downstream stages.
    commands = [format_command(name) for name in reversed(STAGES) if name in stage_names]
    log = project.run("env", "PYTHONPATH=.", "python", "-B", SCRIPT, *commands)
    assert set(re.findall(r"^Exit of (\w+): .*disk is full", log, re.MULTILINE)) == stage_names, log
