"""Ends the command at once on SIGTERM. It does not import JAX, which takes seconds."""

import os
import signal
import threading
from collections.abc import Callable
from typing import Any

STOPPED = "Stopped by SIGTERM. Finished work is saved."


def exit_on_sigterm(leave: Callable[[], object]) -> None:
    """From now on calls `leave`, which must end the process, unless another handler takes over.

    Python runs a handler only between the main thread's calls, and a compilation or a wait for a
    dead host can take minutes. A thread that the signal wakes therefore does the same.
    """
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    once = threading.Lock()

    def handle(*_: Any) -> None:
        if once.acquire(blocking=False):
            leave()

    def listen() -> None:
        while number := os.read(reading, 1):
            if number[0] == signal.SIGTERM and signal.getsignal(signal.SIGTERM) is handle:
                handle(signal.SIGTERM, None)

    signal.signal(signal.SIGTERM, handle)
    signal.set_wakeup_fd(writing, warn_on_full_buffer=False)
    threading.Thread(target=listen, daemon=True).start()
