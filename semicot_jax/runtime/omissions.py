"""Collects what a run left out and why, so that its results and its report can list it."""

import contextlib
import contextvars
from collections.abc import Iterator

from semicot_jax.runtime.progress import say

_collected: contextvars.ContextVar[list[str] | None] = contextvars.ContextVar(
    "omissions", default=None
)


def left_out(sentence: str) -> None:
    """Prints a sentence that says what was left out and why, and adds it to the run's results."""
    collected = _collected.get()
    if collected is None or sentence not in collected:
        say(sentence)
        if collected is not None:
            collected.append(sentence)


@contextlib.contextmanager
def collecting() -> Iterator[list[str]]:
    """Yields a list that gets each sentence that the block passes to `left_out`, once."""
    collected: list[str] = []
    token = _collected.set(collected)
    try:
        yield collected
    finally:
        _collected.reset(token)
