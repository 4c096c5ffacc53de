"""Wait for the processes that a test starts."""

import time
from pathlib import Path

import psutil

TIMEOUT_SECONDS = 600  # six processes import torch, possibly on one busy core


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline, f"{condition.__name__} is false after {TIMEOUT_SECONDS} s"
        time.sleep(0.05)


def list_processes_in(directory):
    """Return the other processes whose working directory is `directory`, which includes orphans."""
    return [
        process
        for process in psutil.process_iter(["cwd"])
        if process.info["cwd"] and Path(process.info["cwd"]) == directory and process != psutil.Process()
    ]
