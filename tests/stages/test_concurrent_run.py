"""`kgvqa run` on tiny models, without stubs."""

import re
import shutil

import pytest
import torch
import yaml

from tests.projects import parse_executed_stages


@pytest.mark.slow
@pytest.mark.parametrize(
    "prefixes",
    [
        pytest.param(("finetune@baseline", "predict@mmcap"), id="two_stages"),
        pytest.param(("finetune@", "postprocess@", "predict@"), id="all_runs"),
    ],
)
def test_concurrent_run_gives_same_bytes_as_serial_run(project, prefixes):
    serial_lock = yaml.safe_load((project / "dvc.lock").read_text())
    stage_names = {name for name in serial_lock["stages"] if name.startswith(prefixes)}
    shutil.rmtree(project / ".dvc/cache/runs")
    with project.edit_yaml("dvc.lock") as lock:
        for name in stage_names:
            del lock["stages"][name]
    thread_setting = f"OMP_NUM_THREADS={torch.get_num_threads()}"  # as in the serial run
    log = project.run("env", thread_setting, "kgvqa", "run", "--jobs", 2)
    assert parse_executed_stages(log) == stage_names
    assert re.findall(r"(Running|Finished) stage '\w+@", log)[:2] == ["Running", "Running"]
    assert yaml.safe_load((project / "dvc.lock").read_text()) == serial_lock
    assert project.repro() == set()
