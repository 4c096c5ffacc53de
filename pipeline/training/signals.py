"""Defer SIGTERM, which a job scheduler sends to every process of a job, until a checkpoint is written."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event


@contextmanager
def defer_sigterm() -> Iterator[Event]:
    """Yield an event that SIGTERM sets. If it is set when the block ends, exit as SIGTERM would."""
    event = Event()
    previous_handler = signal.signal(signal.SIGTERM, lambda signal_number, frame: event.set())
    try:
        yield event
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
    if event.is_set():
        sys.exit(128 + signal.SIGTERM)
