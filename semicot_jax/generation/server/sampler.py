"""`ServerSampler`, which gets the chains of questions from a server."""

import dataclasses
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence

from semicot_jax.errors import UserError
from semicot_jax.generation.server import texts
from semicot_jax.generation.server.endpoint import FIXED_BY_SERVER, Completion, Endpoint, TooLong
from semicot_jax.generation.server.schedule import Ask, Scheduler
from semicot_jax.generation.server.variety import Variety
from semicot_jax.records import Chain, Prompt, Question, Sampled
from semicot_jax.runtime.omissions import left_out
from semicot_jax.runtime.progress import say
from semicot_jax.sampling.request import Cost, Request, chain_keys
from semicot_jax.sampling.rows import REPLY_TOKENS
from semicot_jax.settings import Settings
from semicot_jax.workdir.journal import Entry, Journal

_TURN_TOKENS = 2 * REPLY_TOKENS  # a chat's reply to the follow-up repeats the cue
_RETRY_NOTE_SECONDS = 60.0
_NO_ROOM = Completion(Chain("", "length"), 0, 0, False)  # for a follow-up that does not fit


class ServerSampler:
    """A model on a server that is ready to sample. It adds the work that it does to `cost`.

    Each chain is a request with a seed of its own, so no server needs to support `n`.

    Attributes:
        usage: The number of requests that were answered, and the tokens that the server counted.
    """

    def __init__(self, endpoint: Endpoint, settings: Settings, cost: Cost) -> None:
        self._endpoint, self._settings, self._cost = endpoint, settings, cost
        self._variety = Variety(endpoint, self._count)
        self._thinks = settings.model.thinking == "on"
        self._said: set[str] = set()
        self._noted_retries, self._next_retry_note = 0, 0.0
        self.usage = {"requests": 0, "retries": 0, "prompt_tokens": 0, "completion_tokens": 0}

    def sample(
        self,
        request: Request,
        questions: Sequence[Question],
        begun: Iterable[Sampled] | None = None,
        interrupted: Callable[[], bool] = lambda: False,
        journal: Journal | None = None,
    ) -> Iterator[Sampled]:
        """Yields each question with its chains as they finish, as `Sampler.sample` does.

        Once `interrupted` returns True, it sends no more requests and waits for those in flight.
        `journal` gets each chain as it arrives, and supplies those of a run that was stopped.
        """
        started, stopping = time.perf_counter(), threading.Event()

        def between_replies() -> bool:
            self._note_retries()
            return interrupted()

        scheduler = Scheduler(
            request=request,
            upcoming=iter((Sampled(q, ()) for q in questions) if begun is None else begun),
            concurrency=self._settings.server.concurrency,
            send=lambda ask: self._send(ask, request, stopping),
            receive=lambda ask, completion: self._receive(ask, completion, request),
            variety=self._variety,
            journal=journal or Journal(None),
            stopping=stopping,
        )
        for sampled in scheduler.run(between_replies):
            now = time.perf_counter()
            self._cost.seconds, started = self._cost.seconds + now - started, now
            yield sampled

    def _send(self, ask: Ask, request: Request, stopping: threading.Event) -> Completion:
        """Requests a chain or its follow-up. It runs in a thread of its own."""
        question, sampling, prompt = ask.question, request.sampling, ask.prompt
        key = chain_keys(request.seed, request.round, question.id, ask.number + 1)[-1]
        if ask.unanswered:
            prompt = texts.follow_up_prompt(prompt, ask.unanswered, request.cue)
            limit = REPLY_TOKENS if isinstance(prompt, str) else _TURN_TOKENS
            if not isinstance(prompt, str) and (self._thinks or texts.has_thought(ask.unanswered)):
                limit = max(limit, sampling.max_new_tokens)  # it thinks before this reply too
            sampling = dataclasses.replace(sampling, max_new_tokens=limit)
        seed = int(key[0]) >> 1  # some servers take only a signed 32-bit number
        about = question.origin or f"Question {question.id}"
        stop_texts = _stop_texts(prompt, request)
        try:
            return self._endpoint.complete(prompt, sampling, seed, stop_texts, about, stopping)
        except TooLong:
            if not ask.unanswered:
                raise
            return _NO_ROOM  # a lower limit would be another store, and cost every chain again

    def _receive(self, ask: Ask, completion: Completion, request: Request) -> Entry:
        """Counts a completion's tokens, and returns the chain that it begins or ends."""
        if ask.unanswered and completion is _NO_ROOM:
            self._say_once(
                "A follow-up does not fit the server's context, so its chain stays as it is. If "
                "that is common, give the server a longer context."
            )
            return Entry(ask.question, ask.number, ask.unanswered, False)
        self._count(completion)
        self._cost.chains += not ask.unanswered
        question, is_chat, written = ask.question, not isinstance(ask.prompt, str), completion.chain
        if ask.unanswered and is_chat:
            chain = texts.with_turn(ask.unanswered, written, request, question)
        elif ask.unanswered:
            chain = texts.with_continuation(ask.unanswered, written, request.cue)
        else:
            self._thinks |= is_chat and (completion.hides_thought or texts.has_thought(written))
            stop_texts = _stop_texts(ask.prompt, request)
            chain = texts.as_chain(written, stop_texts, is_chat and self._thinks)
            self._check_limits(chain, request)
        # A chain that the length limit cut off has no answer, and a follow-up would invent one.
        may_ask = request.sampling.follow_up and not (ask.unanswered or chain.truncated)
        needs_more = bool(may_ask and chain.text and request.needs_follow_up(chain.text, question))
        return Entry(question, ask.number, chain, needs_more)

    def _count(self, completion: Completion) -> None:
        self._cost.prompt_tokens += completion.prompt_tokens
        self._cost.useful_tokens += completion.tokens
        self.usage["requests"] += 1
        self.usage["retries"] = self._endpoint.connection.retried
        self.usage["prompt_tokens"] += completion.prompt_tokens
        self.usage["completion_tokens"] += completion.tokens

    def _check_limits(self, chain: Chain, request: Request) -> None:
        """Says once what the server does not offer, or raises an error if the gate needs it."""
        for name in sorted(self._endpoint.refused.intersection(FIXED_BY_SERVER) - self._said):
            self._said.add(name)
            left_out(
                f"sampling.{name} is left out, since the server refuses it. All chains are sampled "
                "with the server's own value, also in the arms that should decode greedily."
            )
        if chain.truncated and self._thinks and not texts.reply_of(chain):
            self._say_once(
                f"The limit of {request.sampling.max_new_tokens:,} tokens has cut a chain off in "
                "its thought, so it has no vote. If that is common, raise sampling.max_new_tokens "
                "or set model.thinking=off."
            )
        if chain.logprobs or chain.truncated or not chain.text:
            return
        if (signal := self._settings.gate.signal) != "entropy" and not request.sampling.greedy:
            raise UserError(
                f"gate.signal={signal} needs log-probabilities, and the server returns none. Set "
                "gate.signal=entropy."
            )
        self._say_once(
            "The server gives no log-probabilities, so no chain is ranked by confidence."
        )

    def _say_once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            say(message)

    def _note_retries(self) -> None:
        connection, now = self._endpoint.connection, time.monotonic()
        if connection.retried > self._noted_retries and now >= self._next_retry_note:
            self._noted_retries = connection.retried
            self._next_retry_note = now + _RETRY_NOTE_SECONDS
            say(f"Retries so far: {connection.retried:,}. In the last, {connection.last_failure}.")


def _stop_texts(prompt: Prompt, request: Request) -> tuple[str, ...]:
    """A chat model ends its own turn, and a stop text within its thought would cut that short."""
    return request.stop_texts if isinstance(prompt, str) else ()
