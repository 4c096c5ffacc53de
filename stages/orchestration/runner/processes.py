"""Manage a stage's processes. The process count is not in the DVC command, so changing it causes no rerun."""

import ctypes
import os
import platform
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import TYPE_CHECKING

import psutil

if TYPE_CHECKING:
    from pipeline.runtime import RuntimeConfig

WORKER_VARIABLE = "KGVQA_WORKER"
PARENT_POLL_SECONDS = 0.5
# The time between SIGTERM and torchrun's SIGKILL. It exceeds any job scheduler's margin, which then applies.
SHUTDOWN_TIMEOUT_SECONDS = 3600
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # from glibc's malloc.h


def needs_launcher(runtime: RuntimeConfig) -> bool:
    return not is_worker() and (runtime.processes > 1 or runtime.accelerate_config is not None)


def is_worker() -> bool:
    return WORKER_VARIABLE in os.environ


def launch_workers(runtime: RuntimeConfig, arguments: list[str]) -> None:
    environment = {WORKER_VARIABLE: "1", "TORCH_ELASTIC_SHUTDOWN_TIMEOUT": str(SHUTDOWN_TIMEOUT_SECONDS)}
    if runtime.accelerate_config:
        launcher = ["accelerate.commands.launch", "--config_file", str(runtime.accelerate_config)]
    else:
        # `accelerate launch` would start a single process on a CPU.
        with socket.create_server(("127.0.0.1", 0)) as server:
            port = server.getsockname()[1]
        launcher = ["torch.distributed.run", f"--nproc-per-node={runtime.processes}"]
        launcher += ["--master-addr=127.0.0.1", f"--master-port={port}"]
        environment["OMP_NUM_THREADS"] = str(max(1, (os.cpu_count() or 1) // runtime.processes))
        environment["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    command = [
        sys.executable,
        "-m",
        "stages.orchestration.runner.launcher",
        *launcher,
        "--module",
        "stages",
        *arguments,
    ]
    descendants: list[psutil.Process] = []

    def forward_sigterm(signal_number: int, frame: object) -> None:
        if not descendants:
            descendants.extend(psutil.Process().children(recursive=True))
            process.terminate()

    with subprocess.Popen(command, env=environment | dict(os.environ)) as process:
        previous_handler = signal.signal(signal.SIGTERM, forward_sigterm)
        exit_code = process.wait()
    # A repeated SIGTERM ends torchrun early, and Slurm would kill the ranks as soon as this process exits.
    while any(map(is_running, descendants)):
        time.sleep(PARENT_POLL_SECONDS)
    signal.signal(signal.SIGTERM, previous_handler)
    if exit_code:
        sys.exit(exit_code)


def is_running(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def terminate_with_parent() -> None:
    """Raise SIGTERM in this process when its parent exits. DVC does not forward the signal."""
    process = psutil.Process()
    parent_ids = {process: process.ppid()}
    # DVC runs `$SHELL -c COMMAND`. bash execs the command, but dash remains as the parent process.
    shell = os.path.realpath(shutil.which(os.environ.get("SHELL", "")) or "/bin/sh")
    with suppress(psutil.Error):
        if (parent := process.parent()) and parent.exe() == shell:
            parent_ids[parent] = parent.ppid()

    def poll_parent() -> None:
        with suppress(psutil.NoSuchProcess):
            while all(child.ppid() == parent_id for child, parent_id in parent_ids.items()):
                time.sleep(PARENT_POLL_SECONDS)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=poll_parent, daemon=True).start()


def disable_malloc_trimming() -> None:
    """Stop glibc from unmapping each freed tensor, which causes page faults at every step."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
