"""Record termination signals, so that a process can stop its children before it exits."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def record_signals(on_signal: Callable[[int], None] | None = None) -> Iterator[list[int]]:
    """Yield a list of the termination signals received. One that is ignored, as under nohup, stays so."""
    signal_numbers: list[int] = []

    def handle_signal(signal_number: int, frame: object) -> None:
        signal_numbers.append(signal_number)
        if on_signal:
            on_signal(signal_number)

    previous_handlers = {
        number: signal.signal(number, handle_signal)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        if signal.getsignal(number) != signal.SIG_IGN
    }
    try:
        yield signal_numbers
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
