"""Samples the chains that a store lacks. Each host samples its share, and then reads them all."""

import concurrent.futures
import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

from semicot_jax.consensus.early_stop import Stopper
from semicot_jax.errors import Damaged, Preempted
from semicot_jax.generation.local import LocalBackend
from semicot_jax.records import Question, Sampled
from semicot_jax.runtime import hosts, preemption
from semicot_jax.runtime.mesh import num_replicas
from semicot_jax.runtime.progress import progress
from semicot_jax.sampling.request import Request
from semicot_jax.sampling.sampler import Sampler
from semicot_jax.workdir.chain_store import ChainStore, Index

_SHARD_QUESTIONS = 64  # the most questions in one shard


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
    backend: LocalBackend,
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
        sampler = backend.sampler
        sampler.prompter(request).refuse_long(questions)  # so that every host raises the error
        if hosts.is_leader():
            store.write_key()
        hosts.barrier(f"keyed {name}")
        with preemption.watch() as signals:
            cached = CachedChains(store, questions, index)
            _sample_share(name, cached, sampler, request, stopper, signals, follower)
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


def _sample_share(
    name: str,
    cached: CachedChains,
    sampler: Sampler,
    request: Request,
    stopper: Stopper | None,
    signals: preemption.Watch,
    follower: Follower | None,
) -> None:
    """Samples this host's share of the incomplete questions, and stores them as they finish."""
    store, index, decoder = cached.store, cached.index, sampler.decoder
    missing = [question for question in cached.questions if question.id not in index.complete]
    number, shares = hosts.share_of(decoder.mesh)
    # Each host gets runs of neighboring questions, so that a shard is later read only once.
    run = max(1, min(_SHARD_QUESTIONS, len(missing) // (8 * shares)))
    mine = {q.id: q for place, q in enumerate(missing) if place // run % shares == number}
    blind, left = [question.without_gold() for question in mine.values()], len(missing)
    request = dataclasses.replace(request, stop_early=stopper.watch if stopper else None)
    rows = request.sampling.batch_size or decoder.platform.most_rows

    def interrupted() -> bool:
        if follower and left > 0:  # the last point is the caller's, once it has every host's chains
            follower.between_steps()
        return signals.agreed() if shares == 1 else signals.heard()

    with (
        progress(name, len(index.complete), len(cached.questions), "questions") as advance,
        _shard_writer(store, rows * num_replicas(decoder.mesh)) as save,
    ):
        for each in sampler.sample(request, blind, store.read(blind, index), interrupted):
            sampled = Sampled(mine[each.question.id], each.chains)
            sampled = stopper.marked(sampled) if stopper else sampled
            if hosts.speaks_for(decoder.mesh):
                save(sampled)
            if left > 0:
                advance(min(left, shares))  # the other hosts keep about our pace
            left = max(0, left - shares)
            if follower:
                follower.finished(sampled, len(cached.questions) - left, shares)


@contextlib.contextmanager
def _shard_writer(store: ChainStore, chains: int) -> Iterator[Callable[[Sampled], None]]:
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
            writing.append(thread.submit(store.write, gathered.copy()))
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
