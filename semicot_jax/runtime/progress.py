"""Prints host 0's messages and progress, as bars on a terminal and as plain lines elsewhere."""

import contextlib
import contextvars
import sys
import time
from collections.abc import Callable, Iterator

import tqdm

from semicot_jax.runtime import heartbeat
from semicot_jax.runtime.hosts import is_leader
from semicot_jax.runtime.speed import Speed, in_words, working_time

_LINE_SECONDS = 30.0  # after so long without a line about some work, its next unit prints one
_BAR = "{l_bar}{bar}| {n_fmt}/{total_fmt}{unit} [{elapsed}{postfix}]"

_titles: contextvars.ContextVar[tuple[str, ...]] = contextvars.ContextVar("titles", default=())


def say(message: str) -> None:
    """Prints a message to stderr on host 0, without disturbing a progress bar."""
    if is_leader():
        heartbeat.write(message)


@contextlib.contextmanager
def titled(title: str) -> Iterator[None]:
    """Adds a title to the name of all progress that begins in the block.

    It tells passes of one name apart in the log, as in "validation (strategy diverse)". It changes
    no folder's name and no cache key. An empty title adds nothing.
    """
    token = _titles.set((*_titles.get(), title))
    try:
        yield
    finally:
        _titles.reset(token)


@contextlib.contextmanager
def progress(
    name: str, done: int, total: int, unit: str, clock: Callable[[], float] = working_time
) -> Iterator[Callable[[int], None]]:
    """Shows the progress of some work, and yields a function to call with the units newly done.

    Without a terminal it prints the first and the last count. Those between come from the
    heartbeat, or from here if other lines keep the heartbeat quiet. They have the speed and the
    time left, by `clock`, once those are known.
    """
    started, log, outer = time.monotonic(), heartbeat.log, heartbeat.log.count
    has_bar = is_leader() and sys.stderr.isatty()
    speed = Speed(shown := clock())
    if titles := ", ".join(filter(None, _titles.get())):
        name = f"{name} ({titles})"

    def outlook() -> str:
        estimate = speed.estimate(total - done, clock())
        return in_words(*estimate, unit) if estimate else ""

    def count() -> str:
        nonlocal shown
        shown = clock()
        return ", ".join(filter(None, (f"{name}: {done}/{total} {unit}", outlook())))

    def advance(units: int) -> None:
        nonlocal done
        done += units
        speed.add(units, clock())
        if has_bar:
            if bar.update(units):  # it has redrawn the bar
                bar.set_postfix_str(outlook())
                log.last_line = time.monotonic()
        elif done >= total:
            say(f"{count()}, {time.monotonic() - started:.0f} s")
        elif clock() >= shown + _LINE_SECONDS:
            say(count())

    if not has_bar:
        say(count())
    with tqdm.tqdm(
        desc=name, initial=done, total=total, unit=f" {unit}", bar_format=_BAR, disable=not has_bar
    ) as bar:
        log.count = count
        try:
            yield advance
            bar.set_postfix_str("", refresh=False)
        finally:
            log.count = outer
