"""Prints host 0's messages and progress, as bars on a terminal and as plain lines elsewhere."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

import tqdm

from semicot_jax.runtime.hosts import is_leader

_SECONDS_BETWEEN_LINES = 30


def say(message: str) -> None:
    """Prints a message to stderr on host 0, without disturbing a progress bar."""
    if is_leader():
        tqdm.tqdm.write(message, file=sys.stderr)
        sys.stderr.flush()


@contextlib.contextmanager
def progress(name: str, done: int, total: int, unit: str) -> Iterator[Callable[[int], object]]:
    """Shows the progress of some work, and yields a function to call with the units newly done."""
    if is_leader() and sys.stderr.isatty():
        with tqdm.tqdm(desc=name, initial=done, total=total, unit=f" {unit}") as bar:
            yield bar.update
        return
    started = last = time.monotonic()

    def advance(count: int) -> None:
        nonlocal done, last
        done += count
        if done >= total or time.monotonic() - last > _SECONDS_BETWEEN_LINES:
            last = time.monotonic()
            say(f"{name}: {done}/{total} {unit}, {last - started:.0f} s")

    say(f"{name}: {done}/{total} {unit}")
    yield advance
