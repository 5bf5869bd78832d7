"""Lets host 0 alone talk to the server, while the other hosts of a job keep in step with it.

The server sets the pace, so more senders would gain nothing, and `server.concurrency` then holds
for the whole job. A collective may time out, so the others never wait long in one.
"""

import time
from collections.abc import Callable

from semicot_jax.errors import UserError
from semicot_jax.runtime import hosts, preemption

_MEETING_SECONDS = 1.0


def on_leader(work: Callable[[Callable[[], bool]], None], signals: preemption.Watch) -> None:
    """Runs `work` on host 0. All hosts must call it, and all raise a `UserError` if `work` does.

    `work` gets a function to call often, which returns whether any host has received a signal.
    """
    last, is_signaled = time.monotonic(), False

    def meet(is_done: bool = False) -> bool:
        nonlocal last, is_signaled
        signaled, done = hosts.total(bool(signals.received), is_done)
        last, is_signaled = time.monotonic(), bool(signaled)
        return bool(done)

    def interrupted() -> bool:
        if time.monotonic() - last > _MEETING_SECONDS:
            meet()
        return is_signaled or bool(signals.received)

    if not hosts.is_leader():
        while not meet():
            pass
        hosts.require(True, "Sampling from the server has failed. Host 0's log says why.")
        return
    failure = None
    try:
        work(interrupted)
    except UserError as error:
        failure = error
    meet(is_done=True)
    hosts.total(failure is not None)
    if failure:
        raise failure
