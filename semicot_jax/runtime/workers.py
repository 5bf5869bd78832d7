"""Spreads pure Python work over the host's cores."""

import collections
import concurrent.futures
import itertools
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")

_MOST_WORKERS = 8  # more would wait for the process that feeds them


def cores() -> int:
    """Those that this process may use, which is also how XLA sizes its thread pool."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def parallel_map(
    function: Callable[[Job], Result], jobs: Iterable[Job], alone: int
) -> Iterator[tuple[Job, Result]]:
    """Each job with its result, in order. Workers start after `alone` jobs, and run a few ahead."""
    jobs, count = iter(jobs), min(cores(), _MOST_WORKERS) if _may_spawn() else 1
    yield from (
        (job, function(job)) for job in itertools.islice(jobs, alone if count > 1 else None)
    )
    if not (following := list(itertools.islice(jobs, 1))):
        return
    context = multiprocessing.get_context("spawn")  # a fork would copy the locks of JAX's threads
    with concurrent.futures.ProcessPoolExecutor(count, context, _follow_parent) as workers:
        started = ((job, workers.submit(function, job)) for job in itertools.chain(following, jobs))
        running = collections.deque(itertools.islice(started, 2 * count))
        while running:
            job, future = running.popleft()
            running += itertools.islice(started, 1)
            yield job, future.result()


def _may_spawn() -> bool:
    """A worker imports the main script again, which would run a user's unguarded one anew."""
    main = sys.modules["__main__"]
    return not hasattr(main, "__file__") or getattr(main.__spec__, "name", "") == "semicot_jax.main"


def _follow_parent() -> None:
    """The parent answers Ctrl-C, and no worker outlives it."""

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait, daemon=True).start()
