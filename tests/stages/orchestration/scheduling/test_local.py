from types import SimpleNamespace

import pytest

from pipeline.runtime import RuntimeConfig
from stages.orchestration.scheduling import local
from stages.orchestration.scheduling.tasks import Resources, Task


class StubJob:
    def __init__(self, task, environment, description):
        self.environment, self.process = environment, SimpleNamespace(returncode=None)


@pytest.fixture
def create_executor(monkeypatch):
    """Return a function that creates an executor on a machine with 8 cores and the given GPUs."""

    def create_on_machine(visible_gpus, jobs, **runtime):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", ",".join(visible_gpus))
        monkeypatch.setattr("torch.cuda.device_count", lambda: len(visible_gpus))
        return local.LocalExecutor(jobs, RuntimeConfig(**runtime))

    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(local.joblib, "cpu_count", lambda only_physical_cores: 8)
    monkeypatch.setattr(local, "ProcessJob", StubJob)
    return create_on_machine


def create_task(resources=Resources.TRAINING, name="finetune@run"):
    return Task(name, "", None, None, None, resources)


def fill_executor(executor, task):
    jobs = []
    while executor.has_capacity(task):
        jobs.append(executor.start_job(task))
    return jobs


@pytest.mark.parametrize(
    ("gpus", "jobs", "runtime", "expected"),
    [
        ("4567", None, {}, [("4", "2"), ("5", "2"), ("6", "2"), ("7", "2")]),
        ("4567", 2, {}, [("4", "4"), ("5", "4")]),
        ("45", 3, {}, [("4", "4"), ("5", "4")]),
        ("4567", None, {"processes": 2}, [("4,5", "2"), ("6,7", "2")]),
        ("4567", 4, {"device": "cuda:1"}, [(None, None)]),
        ("4567", 4, {"accelerate_config": __file__}, [(None, None)]),
        ("4567", 2, {"device": "cpu"}, [(None, "4"), (None, "4")]),
        ("", 2, {"processes": 2}, [(None, "2"), (None, "2")]),
        ("", None, {}, [(None, None)]),
    ],
)
def test_concurrent_training_jobs_get_disjoint_resources(create_executor, gpus, jobs, runtime, expected):
    environments = [
        job.environment for job in fill_executor(create_executor(gpus, jobs, **runtime), create_task())
    ]
    assert [
        (environment.get("CUDA_VISIBLE_DEVICES"), environment.get("OMP_NUM_THREADS"))
        for environment in environments
    ] == expected


def test_finished_job_releases_its_gpu(create_executor):
    executor = create_executor("012", None)
    fill_executor(executor, create_task())[1].process.returncode = 0
    assert [job.environment["CUDA_VISIBLE_DEVICES"] for job in fill_executor(executor, create_task())] == [
        "1"
    ]


def test_single_instance_stage_keeps_every_core(create_executor):
    executor = create_executor("", 2)
    assert [job.environment for job in fill_executor(executor, create_task(name="pretrain"))] == [{}]
    assert not executor.has_capacity(create_task())
    assert [job.environment for job in fill_executor(executor, create_task(Resources.LIGHT))] == [{}]


def test_explicit_thread_count_is_kept(create_executor, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    assert create_executor("", 2).start_job(create_task()).environment == {"OMP_NUM_THREADS": "3"}
