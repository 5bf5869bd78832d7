"""Decides which chains to request, keeps a bounded number in flight, and puts them in order.

Chain `i` of a question always has the same seed, and a question's chains are used in that order,
never in the order of their arrival, which would favor the short ones.
"""

import collections
import dataclasses
import functools
import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from semicot_jax.generation.server.connection import Withdrawn
from semicot_jax.generation.server.endpoint import Completion
from semicot_jax.generation.server.variety import Variety
from semicot_jax.records import Chain, Prompt, Question, Sampled
from semicot_jax.sampling.request import Request
from semicot_jax.workdir.journal import Entry, Journal

_POLL_SECONDS = 0.2  # how long a signal may go unnoticed


class Ask(NamedTuple):
    """One request: for chain `number` of a question, or for the follow-up to `unanswered`."""

    question: Question
    prompt: Prompt
    number: int
    unanswered: Chain | None = None


@dataclasses.dataclass
class _Open:
    """A question that lacks chains.

    Attributes:
        chains: Its first chains, without a gap.
        later: The chains that arrived before an earlier one, by number.
        asked: The numbers of the chains that it has or is waiting for.
        texts: What the model has written for it, before any follow-up.
        enough: Its rule for an early stop, if there is one.
    """

    question: Question
    prompt: Prompt
    chains: list[Chain]
    later: dict[int, Chain]
    asked: set[int]
    texts: set[str]
    enough: Callable[[Sequence[Chain]], bool] | None


@dataclasses.dataclass
class Scheduler:
    """Runs the requests for one stream of questions. Only `send` runs in other threads.

    Attributes:
        upcoming: The questions, with the chains that they already have.
        concurrency: The most requests in flight.
        send: Sends a request, and waits for its completion.
        receive: Turns a completion into a chain.
        stopping: Is set once no more requests may be sent.
    """

    request: Request
    upcoming: Iterator[Sampled]
    concurrency: int
    send: Callable[[Ask], Completion]
    receive: Callable[[Ask, Completion], Entry]
    variety: Variety
    journal: Journal
    stopping: threading.Event

    def __post_init__(self) -> None:
        self._open: dict[str | int, _Open] = {}
        self._waiting: collections.deque[Ask] = collections.deque()
        self._outcomes: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._in_flight = 0
        self._repeats: list[Entry] = []  # held back until the server is known to sample
        self._finished: list[Sampled] = []
        self._failure: Exception | None = None

    def run(self, interrupted: Callable[[], bool]) -> Iterator[Sampled]:
        """Yields the questions as they finish. A failure is raised once nothing is in flight."""
        try:
            while True:
                if interrupted():
                    self.stopping.set()
                self._dispatch()
                self.journal.flush()
                finished, self._finished = self._finished, []
                yield from finished
                if not self._in_flight:
                    break
                self._collect()
        finally:
            self.stopping.set()
            self.journal.flush()
        if self._failure:
            raise self._failure

    def _dispatch(self) -> None:
        """Sends requests until the limit is reached. While repeats are in doubt, it sends none."""
        while self._repeats and self.variety.is_credible:
            self._keep(self._repeats.pop())
        if self._repeats and not (self._in_flight or self.stopping.is_set()):
            probe = functools.partial(self.variety.probe, self.request.sampling, self.stopping)
            self._start(probe, self._probed)
        while self._in_flight < self.concurrency and not (self._repeats or self.stopping.is_set()):
            if self._waiting:
                ask = self._waiting.popleft()
                self._start(
                    functools.partial(self.send, ask), functools.partial(self._arrived, ask)
                )
            elif begun := next(self.upcoming, None):
                self._begin(begun)
            else:
                break

    def _start(self, work: Callable[[], Any], then: Callable[[Any], None]) -> None:
        def attempt() -> None:
            try:
                self._outcomes.put(functools.partial(then, work()))
            except Exception as error:
                self._outcomes.put(functools.partial(self._failed, error))

        self._in_flight += 1
        # A daemon, so that a second Ctrl-C need not wait for a long chain.
        threading.Thread(target=attempt, daemon=True).start()

    def _collect(self) -> None:
        """Handles the requests that have ended, after a short wait for the first."""
        try:
            handle = self._outcomes.get(timeout=_POLL_SECONDS)
            while True:
                self._in_flight -= 1
                handle()
                handle = self._outcomes.get_nowait()
        except queue.Empty:
            pass

    def _failed(self, error: Exception) -> None:
        if not isinstance(error, Withdrawn):
            self._failure = self._failure or error
            self.stopping.set()

    def _probed(self, samples: bool) -> None:
        if not samples:
            self.journal.discard([each.question for each in self._open.values()])
            self._failed(self.variety.error(self.request.sampling))

    def _begin(self, begun: Sampled) -> None:
        """Opens a question, with its stored chains and those in the journal."""
        question, request, chains = begun.question, self.request, begun.chains
        each = self._open[question.id] = _Open(
            question=question,
            prompt=request.prompt(question),
            chains=list(chains),
            later={},
            asked=set(range(len(chains))),
            texts={chain.text for chain in chains},
            enough=request.stop_early(question) if request.stop_early else None,
        )
        for entry in self.journal.entries(question):
            if len(chains) <= entry.number < request.sampling.num_chains:
                each.asked.add(entry.number)
                each.texts.add(entry.chain.text)
                self._place(each, entry)
        self._advance(each)

    def _arrived(self, ask: Ask, completion: Completion) -> None:
        entry = self.receive(ask, completion)
        if not (each := self._open.get(ask.question.id)):  # an early stop has ended the question
            self.journal.add(entry)
            return
        if (text := entry.chain.text) and not (ask.unanswered or self.request.sampling.greedy):
            if each.texts:
                self.variety.add(text in each.texts)
            if text in each.texts and not self.variety.is_credible:
                self._repeats.append(entry)
                return
            each.texts.add(text)
        self._keep(entry)

    def _keep(self, entry: Entry) -> None:
        self.journal.add(entry)
        if each := self._open.get(entry.question.id):
            self._place(each, entry)
            self._advance(each)

    def _place(self, each: _Open, entry: Entry) -> None:
        if entry.needs_follow_up:
            self._waiting.appendleft(Ask(each.question, each.prompt, entry.number, entry.chain))
        else:
            each.later[entry.number] = entry.chain

    def _advance(self, each: _Open) -> None:
        """Finishes a question if it has enough chains, and otherwise asks for the next ones."""
        most, chains, is_done = self.request.sampling.num_chains, each.chains, False
        while not is_done and len(chains) in each.later:
            chains.append(each.later.pop(len(chains)))
            is_done = bool(each.enough and each.enough(chains))
        if is_done or len(chains) >= most:
            del self._open[each.question.id]
            self._finished.append(Sampled(each.question, tuple(chains)))
            return
        # A question that may stop early gets one chain at a time, so that none is paid for in vain.
        for number in range(len(chains), len(chains) + 1 if each.enough else most):
            if number not in each.asked:
                each.asked.add(number)
                self._waiting.append(Ask(each.question, each.prompt, number))
