"""Fills a store with the chains that it lacks. Each host draws its share, and all read them all."""

import concurrent.futures
import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence

from semicot_jax.data.chain_store import ChainStore, Index
from semicot_jax.records import Question, Sampled
from semicot_jax.runtime import hosts
from semicot_jax.runtime.mesh import num_replicas
from semicot_jax.runtime.progress import progress
from semicot_jax.sampling.request import Request
from semicot_jax.sampling.sampler import Sampler
from semicot_jax.workflows.steps.early_stop import Stopper

_SHARD_QUESTIONS = 64  # at most


def stock(
    name: str,
    store: ChainStore,
    load: Callable[[], Sampler],
    request: Request,
    questions: Sequence[Question],
    stopper: Stopper | None,
    tidy: bool,
) -> Iterator[Sampled]:
    def usable(sampled: Sampled) -> Sampled | None:
        if stopper:
            return stopper.stopped(sampled)
        return sampled if len(sampled.chains) == store.num_chains else None

    def survey() -> Index:
        return store.index(questions, lambda sampled: usable(sampled) is not None)

    index = survey()
    hosts.barrier(f"read {name}")  # no host writes until all have seen the same shards
    if len(index.complete) < len(questions):
        sampler = load()
        sampler.prompter(request).refuse_long(questions)  # on every host, whosever share it is
        if hosts.is_leader():
            store.write_recipe()
        hosts.barrier(f"recipe {name}")
        _draw_missing(name, store, index, sampler, request, questions, stopper)
        hosts.barrier(f"drew {name}")
        index = survey()
        hosts.require(
            len(index.complete) == len(questions),
            f"A host does not see all the chains in {store.folder} yet. Run the command again.",
        )
    if tidy and hosts.is_leader():
        store.drop_superseded(index)
    hosts.barrier(f"tidied {name}")
    return (usable(sampled) or sampled for sampled in store.read(questions, index))


def _draw_missing(
    name: str,
    store: ChainStore,
    index: Index,
    sampler: Sampler,
    request: Request,
    questions: Sequence[Question],
    stopper: Stopper | None,
) -> None:
    decoder, missing = sampler.decoder, [q for q in questions if q.id not in index.complete]
    number, shares = hosts.share_of(decoder.mesh)
    # Dealt in runs, so that a shard's questions lie together and it is read once.
    run = max(1, min(_SHARD_QUESTIONS, len(missing) // (8 * shares)))
    mine = {q.id: q for place, q in enumerate(missing) if place // run % shares == number}
    blind, left = [question.without_gold() for question in mine.values()], len(missing)
    request = dataclasses.replace(request, stop_early=stopper.watch if stopper else None)
    rows = request.sampling.batch_size or decoder.platform.most_rows
    with (
        progress(name, len(index.complete), len(questions), "questions") as advance,
        _shards(store, rows * num_replicas(decoder.mesh)) as save,
    ):
        for drawn in sampler.sample(request, blind, store.read(blind, index)):
            sampled = Sampled(mine[drawn.question.id], drawn.chains)
            if hosts.speaks_for(decoder.mesh):
                save(stopper.marked(sampled) if stopper else sampled)
            advance(min(left, shares))  # the other hosts keep about our pace
            left -= shares


@contextlib.contextmanager
def _shards(store: ChainStore, chains: int) -> Iterator[Callable[[Sampled], None]]:
    """Writes a shard per so many chains, on a thread, so that the devices never wait for a disk."""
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
