"""DataLoader workers that survive SIGTERM, and never outlive the training process.

torchrun and Slurm send SIGTERM to the workers too, but the trainer needs batches until it has checkpointed.
"""

import atexit
import multiprocessing
import os
import signal
import threading
from multiprocessing.context import BaseContext, ForkServerContext, ForkServerProcess


class _WorkerProcess(ForkServerProcess):
    def start(self) -> None:
        """Start with SIGTERM blocked. The forkserver, and so every worker, inherits the signal mask."""
        previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        try:
            super().start()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)
        # It precedes the exit handler of `multiprocessing`, which sends SIGTERM and joins with no timeout.
        atexit.register(self.kill)

    def run(self) -> None:
        threading.Thread(target=_exit_with_training_process, daemon=True).start()
        super().run()

    def terminate(self) -> None:
        """Send SIGKILL. The DataLoader calls this method on a worker that has not exited in time."""
        self.kill()


class _WorkerContext(ForkServerContext):
    Process = _WorkerProcess


def _exit_with_training_process() -> None:
    """Exit once the training process has. torch's watchdog sees only the forkserver, which stays alive."""
    training_process = multiprocessing.parent_process()
    assert training_process
    training_process.join()
    os._exit(1)


def create_worker_context(task_module: str) -> BaseContext:
    """Return a context whose workers fork from a server that has imported `task_module` once.

    Polars deadlocks in a fork of the training process, and spawned workers would each import torch in turn.
    """
    context = _WorkerContext()
    context.set_forkserver_preload([task_module])
    return context
