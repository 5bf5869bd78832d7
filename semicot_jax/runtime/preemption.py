"""Defers SIGTERM, with which schedulers announce a preemption, and Ctrl-C."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any

from semicot_jax.errors import Preempted
from semicot_jax.runtime import hosts


@contextlib.contextmanager
def watch() -> Iterator[Callable[[], bool]]:
    """Yields a question for all hosts to ask in step: did any of us get a signal?"""
    received: set[int] = set()

    def note(number: int, frame: Any) -> None:
        if number in received and number == signal.SIGINT:  # the user will not wait
            raise KeyboardInterrupt
        received.add(number)

    main = threading.current_thread() is threading.main_thread()  # which alone gets signals
    previous = {each: signal.signal(each, note) for each in (signal.SIGTERM, signal.SIGINT) if main}
    try:
        yield lambda: hosts.total(bool(received))[0] > 0
    except Preempted:
        if signal.SIGINT not in received:
            raise
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
    if signal.SIGINT in received:
        raise KeyboardInterrupt
    if received:  # after the last question
        signal.raise_signal(signal.SIGTERM)
