"""Samples the chains that a store lacks, and lets every host read them all.

Each host samples its share of a local model's chains. Host 0 requests all of a server's.
"""

import concurrent.futures
import contextlib
import dataclasses
import functools
import signal
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Protocol

from semicot_jax.consensus.early_stop import Stopper
from semicot_jax.errors import Damaged, Preempted
from semicot_jax.generation.local import LocalBackend
from semicot_jax.generation.server.backend import ServerBackend
from semicot_jax.generation.server.leader import on_leader
from semicot_jax.records import Question, Sampled
from semicot_jax.runtime import hosts, preemption
from semicot_jax.runtime.mesh import num_replicas
from semicot_jax.runtime.progress import progress, say
from semicot_jax.sampling.request import Request
from semicot_jax.sampling.sampler import Sampler
from semicot_jax.workdir.chain_store import ChainStore, Index
from semicot_jax.workdir.journal import Journal

Backend = LocalBackend | ServerBackend

_SHARD_QUESTIONS = 64  # the most questions in one shard
_SERVED_SHARD_CHAINS = 256
_GRACE_SECONDS = 20.0  # how long after SIGTERM the requests in flight are still awaited


class Follower(Protocol):
    """Is told how sampling goes on this host. It must not wait for another host."""

    def finished(self, sampled: Sampled, done: int, shares: int) -> None:
        """Takes a question with its chains.

        `done` counts the finished questions, with those of earlier runs. It assumes that all of
        the `shares` hosts that divide the questions keep this one's pace.
        """

    def between_steps(self) -> None:
        """Is called between two calls of the decode loop, while the devices wait."""


@dataclasses.dataclass(frozen=True)
class CachedChains:
    """Questions with their stored chains. Each iteration streams them from the store, in order."""

    store: ChainStore
    questions: Sequence[Question]
    index: Index

    def __iter__(self) -> Iterator[Sampled]:
        return self.store.read(self.questions, self.index)


def sample_missing(
    name: str,
    store: ChainStore,
    backend: Backend,
    request: Request,
    questions: Sequence[Question],
    stopper: Stopper | None,
    tidy: bool,
    follower: Follower | None = None,
) -> CachedChains:
    """Completes every question's chains in `store`. The weights load only if some are missing.

    All hosts must call it together. With `tidy`, a question that got more chains loses its
    earlier, shorter line.

    Raises:
        Preempted: A signal stopped the sampling. The finished questions were stored first.
    """

    def usable(sampled: Sampled) -> Sampled | None:
        if stopper:
            return stopper.stopped(sampled)
        return sampled if len(sampled.chains) == store.num_chains else None

    index = store.index(questions, usable)
    hosts.barrier(f"read {name}")  # no host writes until all have seen the same shards
    if len(index.complete) < len(questions):
        if isinstance(backend, LocalBackend):  # here, so that every host raises the error
            backend.sampler.prompter(request).refuse_long(questions)
        if hosts.is_leader():
            store.write_key()
        hosts.barrier(f"keyed {name}")
        with preemption.watch() as signals:
            work = _Work(name, CachedChains(store, questions, index), request, stopper, follower)
            if isinstance(backend, LocalBackend):
                _sample_share(work, backend.sampler, signals)
            else:
                on_leader(functools.partial(_request_all, work, backend, signals), signals)
            hosts.barrier(f"sampled {name}")  # a signal during this wait is noted only after it
            if signals.agreed():
                raise Preempted(f"Stopped sampling {name}, and saved its finished questions.")
        index = store.index(questions, usable)
        if hosts.total(len(index.complete) < len(questions))[0]:
            raise Damaged(
                f"Some chains in {store.folder} were deleted during the run, or a host does not "
                "see them yet. Run the command again, and it samples those that are missing."
            )
    if tidy and hosts.is_leader():
        store.drop_superseded(index)
    hosts.barrier(f"tidied {name}")
    return CachedChains(store, questions, index)


class _Work:
    """The questions that lack chains, and what is done with each once it has them.

    Attributes:
        missing: Those questions.
        left: How many of them are unfinished, if all hosts keep this one's pace.
    """

    def __init__(
        self,
        name: str,
        cached: CachedChains,
        request: Request,
        stopper: Stopper | None,
        follower: Follower | None,
    ) -> None:
        self._name, self._cached, self._stopper, self._follower = name, cached, stopper, follower
        self.store = cached.store
        self.request = dataclasses.replace(request, stop_early=stopper.watch if stopper else None)
        self.missing = [q for q in cached.questions if q.id not in cached.index.complete]
        self.left = len(self.missing)

    def complete(self) -> Iterator[tuple[Question, int]]:
        """Yields each of the other questions with its number of chains."""
        counts = self._cached.index.complete
        return ((q, counts[q.id][0]) for q in self._cached.questions if q.id in counts)

    def between_steps(self) -> None:
        # The last point is the caller's, once it has every host's chains.
        if self._follower and self.left > 0:
            self._follower.between_steps()

    def run(
        self,
        sample: Callable[[Request, Sequence[Question], Iterable[Sampled]], Iterator[Sampled]],
        questions: Sequence[Question],
        save: Callable[[Sampled], None],
        shares: int = 1,
    ) -> None:
        """Samples this host's `questions`, and saves each as it finishes."""
        mine, total = {q.id: q for q in questions}, len(self._cached.questions)
        blind = [question.without_gold() for question in questions]
        with progress(self._name, total - self.left, total, "questions") as advance:
            for each in sample(self.request, blind, self.store.read(blind, self._cached.index)):
                sampled = Sampled(mine[each.question.id], each.chains)
                sampled = self._stopper.marked(sampled) if self._stopper else sampled
                save(sampled)
                if self.left > 0:
                    advance(min(self.left, shares))  # the other hosts keep about our pace
                self.left = max(0, self.left - shares)
                if self._follower:
                    self._follower.finished(sampled, total - self.left, shares)


def _sample_share(work: _Work, sampler: Sampler, signals: preemption.Watch) -> None:
    """Samples this host's share of the incomplete questions, and stores them as they finish."""
    decoder = sampler.decoder
    number, shares = hosts.share_of(decoder.mesh)
    # Each host gets runs of neighboring questions, so that a shard is later read only once.
    run = max(1, min(_SHARD_QUESTIONS, len(work.missing) // (8 * shares)))
    mine = [q for place, q in enumerate(work.missing) if place // run % shares == number]
    rows = work.request.sampling.batch_size or decoder.platform.most_rows

    def interrupted() -> bool:
        work.between_steps()
        return signals.agreed() if shares == 1 else signals.heard()

    with _shard_writer(work.store.write, rows * num_replicas(decoder.mesh)) as save:
        own = save if hosts.speaks_for(decoder.mesh) else lambda sampled: None
        work.run(functools.partial(sampler.sample, interrupted=interrupted), mine, own, shares)


def _request_all(
    work: _Work, backend: ServerBackend, signals: preemption.Watch, signaled: Callable[[], bool]
) -> None:
    """Requests the missing chains from a server. Each is on disk from the moment it arrives."""
    sampler, journal, stopped_at = backend.sampler, Journal(work.store, work.complete()), None

    def write(batch: Sequence[Sampled]) -> None:
        work.store.write(batch)
        journal.stored(batch)

    def interrupted() -> bool:
        nonlocal stopped_at
        work.between_steps()
        if not signaled():
            return False
        is_patient = signal.SIGINT in signals.received
        if stopped_at is None:
            stopped_at = time.monotonic()
            say("Waiting for the requests in flight." + " A second Ctrl-C drops them." * is_patient)
        if time.monotonic() - stopped_at > _GRACE_SECONDS and not is_patient:
            raise Preempted  # the caller raises its own, on all hosts
        return True

    sample = functools.partial(sampler.sample, interrupted=interrupted, journal=journal)
    with _shard_writer(write, _SERVED_SHARD_CHAINS) as save, contextlib.suppress(Preempted):
        work.run(sample, work.missing, save)


@contextlib.contextmanager
def _shard_writer(
    write: Callable[[Sequence[Sampled]], None], chains: int
) -> Iterator[Callable[[Sampled], None]]:
    """Yields a function that saves a question, in shards of about `chains` chains.

    A thread writes the shards, so that the devices never wait for a disk.
    """
    gathered: list[Sampled] = []
    writing: list[concurrent.futures.Future] = []

    def wait() -> None:
        while writing:
            writing.pop().result()

    def flush() -> None:
        wait()
        if gathered:
            writing.append(thread.submit(write, gathered.copy()))
            gathered.clear()

    def save(sampled: Sampled) -> None:
        gathered.append(sampled)
        if len(gathered) == _SHARD_QUESTIONS or sum(len(s.chains) for s in gathered) >= chains:
            flush()

    with concurrent.futures.ThreadPoolExecutor(1) as thread:
        try:
            yield save
        finally:  # finished questions are kept, whatever ended the run
            flush()
            wait()
