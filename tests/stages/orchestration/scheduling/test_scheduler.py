import os
import signal
import subprocess
import sys

import psutil
import pytest
import yaml

from pipeline.errors import InputError
from pipeline.project.execution_options import ExecutionOptions
from stages.orchestration.runner.processes import is_running
from stages.orchestration.scheduling.scheduler import run_pipeline
from stages.orchestration.scheduling.tasks import ProcessJob, Resources, Task
from tests.processes import TIMEOUT_SECONDS, list_processes_in, wait_until
from tests.projects import ENVIRONMENT, ROOT, parse_executed_stages


def create_barrier_command(name, other_name):
    """Return a command that succeeds only if the stage `other_name` runs at the same time."""
    wait_command = f"for _ in $(seq 1200); do test -e {other_name}.started || sleep 0.1; done"
    return f"touch {name}.started; {wait_command}; test -e {other_name}.started && cp input.txt {name}.txt"


def list_locked_stages(project):
    return set(yaml.safe_load((project / "dvc.lock").read_text())["stages"])


def test_independent_stages_overlap_and_dvc_has_nothing_to_do(create_pipeline):
    project = create_pipeline(
        a=[create_barrier_command("a", "b")],
        b=[create_barrier_command("b", "a")],
        c=["cat a.txt b.txt > c.txt", "a", "b"],
    )
    run_pipeline([], ExecutionOptions(jobs=2))
    assert (project / "c.txt").read_text() == "firstfirst"
    assert "Data and pipelines are up to date" in project.run("dvc", "repro")


def test_job_limit_is_not_exceeded(create_pipeline):
    command = "mkdir mutex && sleep 0.2 && rmdir mutex && touch {}.txt"
    project = create_pipeline(a=[command.format("a")], b=[command.format("b")])
    run_pipeline([], ExecutionOptions(jobs=1))
    assert list_locked_stages(project) == {"a", "b"}


def test_reverted_input_is_restored_from_run_cache(create_pipeline, capsys):
    project = create_pipeline(a=["cp input.txt a.txt"], b=["cp a.txt b.txt", "a"])
    for content, expected_stages in [("first", {"a", "b"}), ("second", {"a", "b"}), ("first", set())]:
        (project / "input.txt").write_text(content)
        run_pipeline([], ExecutionOptions(jobs=2))
        assert parse_executed_stages(capsys.readouterr().out) == expected_stages
        assert (project / "b.txt").read_text() == content


def test_target_runs_only_its_dependencies(create_pipeline):
    project = create_pipeline(a=["touch a.txt"], b=["touch b.txt", "a"], c=["touch c.txt"])
    run_pipeline(["b"], ExecutionOptions(jobs=1))
    assert list_locked_stages(project) == {"a", "b"}
    with pytest.raises(InputError, match="'d'"):
        run_pipeline(["d"], ExecutionOptions(jobs=1))


def test_failure_keeps_other_results_and_names_log(create_pipeline, capsys):
    project = create_pipeline(
        a=["printf 'out of \\033memory'; touch a.txt; exit 3"],
        b=["touch b.txt", "a"],
        no_output=["true"],
        c=["touch c.txt"],
    )
    with pytest.raises(InputError, match=r"(?s)'a' failed: exit code 3.*logs/a\.log.*out of.*no_output\.txt"):
        run_pipeline([], ExecutionOptions(jobs=1))
    assert list_locked_stages(project) == {"c"}
    assert (project / ".kgvqa/logs/a.log").read_text() == "out of \033memory"
    output = capsys.readouterr().out
    assert r"a | out of \x1bmemory" in output
    assert "1 ran, 2 failed, 1 not started" in output


def test_unknown_resources_are_rejected(create_pipeline):
    create_pipeline({"a": "tpu"}, a=["touch a.txt"])
    with pytest.raises(InputError, match=r"dvc\.yaml: a: meta\.resources: got 'tpu'"):
        run_pipeline([], ExecutionOptions(jobs=1))


RUN_SOURCE = "from pipeline.cli.main import main; main()"
STUDY_SOURCE = (
    "from pathlib import Path; from pipeline.project import workspace as w; "
    "w.reproduce_scores(Path(), 'study', w.ExecutionOptions(jobs=2))"
)


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("source", [RUN_SOURCE, STUDY_SOURCE], ids=["run", "study"])
def test_signal_waits_for_checkpoint_and_leaves_no_process(create_pipeline, source, signal_number):
    worker_command = "(trap '' TERM; : > started; exec sleep 600) &"  # as a DataLoader worker does
    project = create_pipeline(
        a=["touch a.txt"],
        evaluate=[f"trap 'sleep 0.3; touch checkpoint; exit 143' TERM; {worker_command} wait", "a"],
    )
    (project / "stages").symlink_to(ROOT / "stages")
    # A shell may ignore SIGINT.
    script = f"import signal; signal.signal(signal.SIGINT, signal.default_int_handler); {source}"
    with subprocess.Popen(
        [sys.executable, "-c", script, "run", "--jobs", "2"],
        env=ENVIRONMENT | {"PYTHONPATH": str(ROOT)},
        start_new_session=True,
    ) as process:
        wait_until(lambda: (project / "started").exists() or process.poll() is not None)
        descendants = psutil.Process(process.pid).children(recursive=True)
        os.killpg(process.pid, signal_number)  # as a terminal does
        assert process.wait(TIMEOUT_SECONDS) == 128 + signal_number
    assert (project / "checkpoint").exists()
    assert len(descendants) >= 2
    wait_until(lambda: not any(map(is_running, descendants)))
    assert list_locked_stages(project) == {"a"}


def test_kill_ends_descendants_in_other_sessions(tmp_path):
    source = "import os, time; os.setsid(); os.mkdir('started'); time.sleep(600)"  # as a rank does
    task = Task("a", f'python -c "{source}" & wait', tmp_path, tmp_path, tmp_path / "log", Resources.TRAINING)
    job = ProcessJob(task, {})
    wait_until((tmp_path / "started").exists)
    job.kill()
    job.process.wait()
    wait_until(lambda: not list_processes_in(tmp_path))
