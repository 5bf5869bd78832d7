"""Handles SIGTERM, with which schedulers announce a preemption, and Ctrl-C.

Sampling and training defer both signals with `watch`, and stop once they have saved. Every other
phase has nothing to save, so the command line ends it at once with `sigterm.exit_on_sigterm`.
"""

import contextlib
import itertools
import signal
import threading
from collections.abc import Iterator
from typing import Any

import jax
from jax._src import distributed  # its key-value store has no public name

from semicot_jax.errors import Preempted
from semicot_jax.runtime import hosts
from semicot_jax.runtime.sigterm import STOPPED

_numbers = itertools.count()


class Watch:
    """The signals that have been deferred in one `watch` block."""

    def __init__(self, received: set[int]) -> None:
        self.received, self._key = received, f"semicot_jax/signals/{next(_numbers)}"

    def agreed(self) -> bool:
        """Returns whether any host has received a signal. All hosts must call it together."""
        return hosts.total(bool(self.received))[0] > 0

    def heard(self) -> bool:
        """Returns whether this host has received a signal, or another has reported one here.

        It waits for no other host, so hosts may call it at their own pace.
        """
        if jax.process_count() == 1 or not (store := distributed.global_state.client):
            return bool(self.received)
        if self.received:
            store.key_value_set(f"{self._key}/{jax.process_index()}", "", allow_overwrite=True)
        return bool(store.key_value_dir_get(self._key))


_active: list[Watch] = []  # the main thread's outermost watch, while there is one


@contextlib.contextmanager
def watch() -> Iterator[Watch]:
    """Defers the signals until the block has saved its work and raised `Preempted`.

    A signal that the block has not answered takes effect when the block ends, as Ctrl-C always
    does. A block inside another shares its signals, and leaves that to the outer one.
    """
    if threading.current_thread() is not threading.main_thread():  # no other thread gets signals
        yield Watch(set())
        return
    if _active:
        yield Watch(_active[0].received)
        return
    received: set[int] = set()

    def note(number: int, frame: Any) -> None:
        if number in received and number == signal.SIGINT:  # a second Ctrl-C stops at once
            raise KeyboardInterrupt
        received.add(number)

    previous = {each: signal.signal(each, note) for each in (signal.SIGTERM, signal.SIGINT)}
    _active.append(Watch(received))
    try:
        yield _active[0]
    except Preempted:
        if signal.SIGINT not in received:
            raise
    finally:
        _active.clear()
        for number, handler in previous.items():
            signal.signal(number, handler)
    if signal.SIGINT in received:
        raise KeyboardInterrupt
    if received:  # the signal came after the block's last check
        raise Preempted(STOPPED)
