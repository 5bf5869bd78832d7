"""Notices SIGTERM, with which schedulers announce a preemption."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator

from semicot_jax.runtime import hosts


@contextlib.contextmanager
def watch() -> Iterator[Callable[[], bool]]:
    """Defers SIGTERM. Yields a question for all hosts to ask in step: did any of us get one?"""
    received = threading.Event()

    def asked() -> bool:
        return hosts.total(received.is_set())[0] > 0

    if threading.current_thread() is not threading.main_thread():  # which alone gets signals
        yield asked
        return
    previous = signal.signal(signal.SIGTERM, lambda *_: received.set())
    try:
        yield asked
    finally:
        signal.signal(signal.SIGTERM, previous)
    if received.is_set():  # after the last question
        signal.raise_signal(signal.SIGTERM)
