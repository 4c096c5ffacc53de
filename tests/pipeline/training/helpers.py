"""Create training contexts, and launch test modules on two processes."""

import socket

from pipeline.runtime import RuntimeConfig
from pipeline.training.hardware import create_accelerator
from pipeline.training.trainer import TrainingContext
from tests.projects import ROOT, Project


def create_cpu_context(config, checkpoint_directory, log_metrics=lambda step, metrics: None, **settings):
    runtime = RuntimeConfig(device="cpu", **settings)
    return TrainingContext(create_accelerator(config, runtime), runtime, checkpoint_directory, log_metrics)


def run_on_two_processes(module, *arguments):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    launcher = ["python", "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    Project(ROOT).run(*launcher, f"--master-port={port}", "--module", module, *arguments)
