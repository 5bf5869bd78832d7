"""Prints host 0's messages and progress, as bars on a terminal and as plain lines elsewhere."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

import tqdm

from semicot_jax.runtime import heartbeat
from semicot_jax.runtime.hosts import is_leader


def say(message: str) -> None:
    """Prints a message to stderr on host 0, without disturbing a progress bar."""
    if is_leader():
        heartbeat.write(message)


@contextlib.contextmanager
def progress(name: str, done: int, total: int, unit: str) -> Iterator[Callable[[int], None]]:
    """Shows the progress of some work, and yields a function to call with the units newly done.

    Without a terminal it prints the first and the last count, and the heartbeat those between.
    """
    started, log, outer = time.monotonic(), heartbeat.log, heartbeat.log.count
    has_bar = is_leader() and sys.stderr.isatty()

    def count() -> str:
        return f"{name}: {done}/{total} {unit}"

    def advance(units: int) -> None:
        nonlocal done
        done += units
        if bar.update(units):  # it has redrawn the bar
            log.last_line = time.monotonic()
        if done >= total and not has_bar:
            say(f"{count()}, {time.monotonic() - started:.0f} s")

    if not has_bar:
        say(count())
    with tqdm.tqdm(
        desc=name, initial=done, total=total, unit=f" {unit}", disable=not has_bar
    ) as bar:
        log.count = count
        try:
            yield advance
        finally:
            log.count = outer
