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
    """Defers the signals, and yields a function that returns whether any host has received one.

    All hosts must call that function together. A signal that the block has not answered by raising
    `Preempted` takes effect when the block ends, as Ctrl-C always does.
    """
    received: set[int] = set()

    def note(number: int, frame: Any) -> None:
        if number in received and number == signal.SIGINT:  # a second Ctrl-C stops at once
            raise KeyboardInterrupt
        received.add(number)

    main = threading.current_thread() is threading.main_thread()  # no other thread gets signals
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
    if received:  # the signal came after the block's last check
        signal.raise_signal(signal.SIGTERM)
