"""Keeps the batch full: a row whose chain has ended begins the next one that waits.

The host tokenizes, reads chains and hands them on while the devices decode. No choice here
depends on time, so hosts that share one model stay in step.
"""

import collections
import dataclasses
import functools
import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Sequence

import jax
import numpy as np

from semicot_jax.records import Chain, Question, Sampled
from semicot_jax.sampling import shapes
from semicot_jax.sampling.batch import Batch, Ending
from semicot_jax.sampling.collect import Collector
from semicot_jax.sampling.decode import Controls
from semicot_jax.sampling.prefill import Piece
from semicot_jax.sampling.prompting import shared_length
from semicot_jax.sampling.request import Cost, Request, chain_keys
from semicot_jax.sampling.rows import Status


@dataclasses.dataclass(eq=False)
class SequenceGroup:
    """A question whose chains are being drawn."""

    question: Question
    piece: Piece
    last_token: int
    keys: np.ndarray
    chains: list[Chain]  # the first ones, without a gap
    begun: int
    enough: Callable[[Sequence[Chain]], bool]
    ahead: dict[int, tuple[Chain, int]] = dataclasses.field(default_factory=dict)  # with its tokens
    asked: dict[int, Chain] = dataclasses.field(default_factory=dict)  # awaiting their replies
    seated: int = 0
    replica: int = 0
    done: bool = False


def drafts(
    todo: Iterable[Sampled],
    encode: Callable[[Question], np.ndarray],
    prefix: np.ndarray,
    request: Request,
) -> Iterator[SequenceGroup]:
    for name, sampled in enumerate(todo):
        question, tokens = sampled.question, encode(sampled.question)
        shared = shared_length(prefix, tokens)
        keys = chain_keys(request.seed, request.round, question.id, request.sampling.num_chains)
        piece = Piece(name, tokens[shared:-1], shared)
        chains = list(sampled.chains)
        enough = request.stop_early(question) if request.stop_early else lambda chains: False
        yield SequenceGroup(question, piece, tokens[-1], keys, chains, len(chains), enough)


@dataclasses.dataclass
class Scheduler:
    batch: Batch
    request: Request
    collector: Collector
    cost: Cost
    upcoming: Iterator[SequenceGroup]
    waiting: collections.deque[SequenceGroup] = dataclasses.field(default_factory=collections.deque)
    open: dict[int, SequenceGroup] = dataclasses.field(default_factory=dict)  # prefilled, by name

    def run(self, controls: Controls) -> Iterator[Sampled]:
        """Yields each question as its last chain ends."""
        batch = self.batch
        ended: list[tuple[SequenceGroup, Ending]] = []
        while self.open or self._look_ahead(1):
            self._refill()
            batch.start(controls)
            changes = [change for draft, ending in ended for change in self._read(draft, ending)]
            finished = [draft for draft in self.open.values() if draft.done]
            yield from (Sampled(draft.question, tuple(draft.chains)) for draft in finished)
            self._look_ahead(batch.seats.question.size // batch.shape.lanes)
            steps, endings = batch.wait()
            self.cost.decode_slots += steps * batch.seats.question.size
            ended = [self._take(ending) for ending in endings]
            for change in changes:
                change()
            for draft in finished:
                batch.remove_question(draft.piece.name)
                del self.open[draft.piece.name]

    def _look_ahead(self, count: int) -> bool:
        self.waiting += itertools.islice(self.upcoming, max(0, count - len(self.waiting)))
        return bool(self.waiting)

    def _wanted(self, draft: SequenceGroup) -> int:
        """Further rows that the question could use now."""
        lanes, wave = self.batch.shape.lanes, len(draft.keys)
        if self.request.stop_early:  # chains far ahead of those that it has seen may be in vain
            wave = min(wave, max(lanes, 2 * len(draft.chains)))
        return min(lanes - draft.seated, wave - draft.begun)

    def _demand(self) -> np.ndarray:
        """Rows that each replica's questions could fill, those they have included."""
        demand = np.zeros(len(self.batch.table), int)
        for draft in self.open.values():
            demand[draft.replica] += draft.seated + self._wanted(draft)
        return demand

    def _refill(self) -> None:
        batch, count = self.batch, self.batch.table.shape[1]
        while (demand := self._demand()).min() < count and self._admit(demand):
            pass
        if not self._look_ahead(1):
            self._shrink()
        free = [np.flatnonzero(row == Status.FREE).tolist() for row in batch.rows.status]
        for draft in self.open.values():
            for _ in range(min(self._wanted(draft), len(free[draft.replica]))):
                place = draft.replica, free[draft.replica].pop()
                key = draft.keys[draft.begun]
                batch.seat(place, draft.piece, draft.last_token, draft.begun, key)
                draft.begun, draft.seated = draft.begun + 1, draft.seated + 1

    def _shrink(self) -> None:
        batch, limit = self.batch, self.request.sampling.max_new_tokens
        (replicas, count), rows = batch.rows.status.shape, batch.rows
        wanted = np.zeros(replicas, int)
        chains = (rows.status == Status.LIVE) & (rows.cue_step < 0)
        steps = limit - rows.drawn[chains].min(initial=limit)
        for draft in self.open.values():
            unbegun = len(draft.keys) - draft.begun
            wanted[draft.replica] += min(batch.shape.lanes, draft.seated + unbegun)
            steps = max(steps, limit * shapes.ceil_div(unbegun, batch.shape.lanes))
        if (fewer := shapes.fewer_rows(count, wanted.max(), steps, batch.decoder.platform)) < count:
            batch.shrink(fewer)

    def _admit(self, demand: np.ndarray) -> bool:
        """Prefills waiting questions, each on the replica with the least to do that has room."""
        batch, page = self.batch, self.batch.decoder.platform.page
        if not self._look_ahead(1):
            return False
        pages = batch.shape.prefill // page
        pages = max(pages, shapes.power_of_two(self._pages(self.waiting[0])))
        room = np.minimum(batch.questions.count - batch.questions.used, pages)
        # A pass costs the same however little is in it, so it waits until it is full or the last.
        self._look_ahead(pages * len(room))
        left = shapes.ceil_div(sum(map(self._pages, self.waiting)), len(room))
        short = demand < batch.table.shape[1]
        if not (short & (room >= min(pages, left, batch.questions.count))).any():
            return False
        pieces: list[list[Piece]] = [[] for _ in room]
        # A question that is larger than all the pages together makes them grow.
        room = np.where(batch.questions.used, room, np.maximum(room, self._pages(self.waiting[0])))
        while self._look_ahead(1) and (fits := room >= self._pages(self.waiting[0])).any():
            draft = self.waiting.popleft()
            draft.replica = int(np.where(fits, demand, np.inf).argmin())
            room[draft.replica] -= max(1, self._pages(draft))
            demand[draft.replica] += self._wanted(draft)
            pieces[draft.replica].append(draft.piece)
            self.open[draft.piece.name] = draft
            self.cost.prompt_tokens += len(draft.piece.tokens) + 1
        started = time.perf_counter()
        batch.add_questions(pieces, pages * page)
        jax.block_until_ready(batch.questions.layers[-1])
        self.cost.prefill_seconds += time.perf_counter() - started
        return any(pieces)

    def _pages(self, draft: SequenceGroup) -> int:
        return shapes.ceil_div(len(draft.piece.tokens), self.batch.decoder.platform.page)

    def _take(self, ending: Ending) -> tuple[SequenceGroup, Ending]:
        """Frees the row at once, unless its chain may be followed up."""
        draft = self.open[ending.question]
        if not self._may_follow_up(draft, ending):
            self._release(draft, ending)
        return draft, ending

    def _may_follow_up(self, draft: SequenceGroup, ending: Ending) -> bool:
        # A chain cut by the length limit has reached no answer: asking would invent one.
        unasked = self.request.sampling.follow_up and ending.chain not in draft.asked
        return unasked and ending.status != Status.LENGTH

    def _read(self, draft: SequenceGroup, ending: Ending) -> list[Callable[[], None]]:
        """Takes in an ended chain. Returns what to do with its row once the devices are idle."""
        if draft.done:
            return []
        held, collector, tokens = self._may_follow_up(draft, ending), self.collector, 0
        if asked := draft.asked.pop(ending.chain, None):
            chain, tokens = collector.with_reply(asked, ending), len(asked.logprobs)
        else:
            chain = collector.chain(ending)
        if held and self.request.needs_follow_up(chain.text, draft.question):
            draft.asked[ending.chain], kept = chain, collector.cached_tokens(ending)
            return [functools.partial(self.batch.follow_up, ending, kept, collector.cue[0])]
        draft.ahead[ending.chain] = chain, tokens + len(ending.tokens)
        self._advance(draft)
        return [functools.partial(self._release, draft, ending)] * held

    def _advance(self, draft: SequenceGroup) -> None:
        """In the chains' own order, so that where a question stops does not depend on the batch."""
        while not draft.done and len(draft.chains) in draft.ahead:
            chain, tokens = draft.ahead.pop(len(draft.chains))
            draft.chains.append(chain)
            self.cost.useful_tokens += tokens
            self.cost.chains += 1
            draft.done = len(draft.chains) == len(draft.keys) or draft.enough(draft.chains)

    def _release(self, draft: SequenceGroup, ending: Ending) -> None:
        self.batch.release(ending)
        draft.seated -= 1
