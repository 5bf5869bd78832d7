"""Spreads pure Python work over the host's cores."""

import collections
import concurrent.futures
import itertools
import multiprocessing
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")

_MOST_WORKERS = 8  # more workers would only wait for the process that sends them jobs


def cores() -> int:
    """Returns the number of cores that this process may use. XLA's thread pool has that size."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def parallel_map(
    function: Callable[[Job], Result], jobs: Iterable[Job], local: int
) -> Iterator[tuple[Job, Result]]:
    """Yields each job with its result, in order.

    The first `local` jobs run in this process. The rest run in worker processes where that is safe,
    and the workers stay only a few jobs ahead of the caller. A function that cannot be pickled, or
    that a worker cannot load, runs in this process too.
    """
    jobs, count = iter(jobs), min(cores(), _MOST_WORKERS) if _may_spawn() else 1
    yield from (
        (job, function(job)) for job in itertools.islice(jobs, local if count > 1 else None)
    )
    if not (following := list(itertools.islice(jobs, 1))):
        return
    try:
        pickled = pickle.dumps(function)
    except (pickle.PicklingError, AttributeError, TypeError):
        yield from ((job, function(job)) for job in itertools.chain(following, jobs))
        return
    context = multiprocessing.get_context("spawn")  # a fork would copy the locks of JAX's threads
    with concurrent.futures.ProcessPoolExecutor(count, context, _start_worker) as workers:
        rest = itertools.chain(following, jobs)
        started = ((job, workers.submit(_call, pickled, job)) for job in rest)
        running = collections.deque(itertools.islice(started, 2 * count))
        while running:
            job, future = running.popleft()
            running += itertools.islice(started, 1)
            is_loaded = not isinstance(future.exception(), _NotLoaded)
            yield job, future.result() if is_loaded else function(job)


class _NotLoaded(Exception):
    """A worker could not load the function, such as one that a notebook defined."""


def _call(pickled: bytes, job: Any) -> Any:
    try:
        function = pickle.loads(pickled)
    except Exception as error:
        raise _NotLoaded from error
    return function(job)


def _may_spawn() -> bool:
    """Returns whether worker processes can be started safely.

    A worker imports the main script again, which would rerun a user's script that has no `__main__`
    guard.
    """
    main = sys.modules["__main__"]
    return not hasattr(main, "__file__") or getattr(main.__spec__, "name", "") == "semicot_jax.main"


def _start_worker() -> None:
    """Makes this worker exit when its parent does, and leave Ctrl-C to the parent."""

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait, daemon=True).start()
