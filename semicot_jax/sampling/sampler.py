"""The sampler: prompts in, batches of chains out."""

import dataclasses
import functools
import hashlib
import time
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from semicot_jax import settings
from semicot_jax.errors import UserError
from semicot_jax.model.decoder import Decoder, Weights
from semicot_jax.model.tokenizer import Tokenizer
from semicot_jax.records import Chain, Prompt, Question, Sampled
from semicot_jax.runtime.mesh import num_replicas, put
from semicot_jax.sampling import shapes
from semicot_jax.sampling.batch import Batch, padded
from semicot_jax.sampling.collect import Collector
from semicot_jax.sampling.decode import REPLY_TOKENS, Controls, Status
from semicot_jax.sampling.prefill import prefill_prefix
from semicot_jax.sampling.stopping import stop_tables

_stop_tables = functools.lru_cache(maxsize=4)(stop_tables)


@dataclasses.dataclass(frozen=True)
class Request:
    """How to draw chains, whatever the questions."""

    prompt: Callable[[Question], Prompt]
    sampling: settings.Sampling
    seed: int = 0
    round: int = 0
    stop_texts: tuple[str, ...] = ()  # with which the model would begin another question
    cue: str = "\n"  # the follow-up, and which finished chains get it
    needs_follow_up: Callable[[str, Question], bool] = lambda text, question: False


@dataclasses.dataclass
class Cost:
    """Running totals. Useful tokens are those drawn for a chain, its end token included."""

    prompt_tokens: int = 0
    useful_tokens: int = 0
    decode_slots: int = 0
    seconds: float = 0.0


def chain_keys(seed: int, round: int, question_id: str | int, num_chains: int) -> np.ndarray:
    """Threefry keys [K 2] that depend on nothing else: not on K, the batch or the host."""
    name = f"{seed} {round} {question_id}".encode()
    return np.frombuffer(hashlib.shake_128(name).digest(8 * num_chains), "<u4").reshape(-1, 2)


def questions_per_replica(sampling: settings.Sampling) -> int:
    """The largest bucket whose chains fit `batch_size`, and at least one question."""
    fit = max(1, sampling.batch_size // sampling.num_chains)
    return next(n for n in range(fit, 0, -1) if shapes.bucket(n) == n)


def max_slots(sampling: settings.Sampling, cue_tokens: int) -> int:
    # A row may wait through another row's follow-up before its own begins.
    return sampling.max_new_tokens + 2 * (cue_tokens + REPLY_TOKENS) * sampling.follow_up


@dataclasses.dataclass(frozen=True)
class Sampler:
    decoder: Decoder
    weights: Weights
    tokenizer: Tokenizer
    cost: Cost = dataclasses.field(default_factory=Cost)

    def sample(
        self,
        request: Request,
        questions: Sequence[Question],
        done: frozenset[str | int] = frozenset(),
        share: tuple[int, int] = (0, 1),
    ) -> Iterator[list[Sampled]]:
        """Yields batches for the questions not `done`; of every `share[1]`, number `share[0]`.

        The prefix and the order come from all `questions`, so a resumed run forms the batches
        that the interrupted one had left.
        """
        started, sampling, mesh = time.perf_counter(), request.sampling, self.decoder.mesh
        cue = self.tokenizer.encode_continuation(request.cue)
        room = sampling.max_new_tokens + (len(cue) + REPLY_TOKENS) * sampling.follow_up
        prompts = [self._encode(request, question, room) for question in questions]
        order = sorted(range(len(questions)), key=lambda i: -len(prompts[i]))
        todo = [i for i in order if questions[i].id not in done]
        size = num_replicas(mesh) * questions_per_replica(sampling)
        batches = [todo[i : i + size] for i in range(0, len(todo), size)][share[0] :: share[1]]
        if not batches:
            return
        shared = _shared_length(prompts)
        tokens, positions = padded([prompts[0][:shared]], 0)
        prefix = prefill_prefix(self.decoder, self.weights, *put((tokens[0], positions[0]), mesh))
        controls = put(self.controls(request, cue), mesh)
        self.cost.prompt_tokens += shared
        for indices in batches:
            asked = [questions[i] for i in indices]
            own = [prompts[i][shared:] for i in indices]
            keys = [
                chain_keys(request.seed, request.round, q.id, sampling.num_chains) for q in asked
            ]
            slots = max_slots(sampling, len(cue))
            batch = Batch(self.decoder, self.weights, prefix, shared, own, np.stack(keys), slots)
            chains = self._finish(batch, controls, request, asked, cue)
            del batch  # frees its cache before the next one is made
            self.cost.prompt_tokens += sum(map(len, own))
            self.cost.seconds += time.perf_counter() - started
            yield [Sampled(q, tuple(drawn)) for q, drawn in zip(asked, chains, strict=True)]
            started = time.perf_counter()

    def controls(self, request: Request, cue: Sequence[int]) -> Controls:
        return Controls(
            np.float32(request.sampling.temperature),
            np.float32(request.sampling.top_k),
            np.float32(request.sampling.top_p),
            np.int32(request.sampling.max_new_tokens),
            np.array(cue, np.int32),
            _stop_tables(self.tokenizer, self.decoder.arch.vocab_size, request.stop_texts),
        )

    def _finish(
        self,
        batch: Batch,
        controls: Controls,
        request: Request,
        asked: Sequence[Question],
        cue: Sequence[int],
    ) -> list[list[Chain]]:
        def wanted(text: str, question: int) -> bool:
            return request.sampling.follow_up and request.needs_follow_up(text, asked[question])

        collector = Collector(self.tokenizer, request.stop_texts, cue, wanted)
        while True:
            self.cost.decode_slots += batch.decode(controls)
            self.cost.useful_tokens += collector.collect(batch)
            if not (batch.rows.status == Status.LIVE).any():
                break
            batch.resize()
        chains = range(batch.num_chains)
        return [[collector.chains[q, k] for k in chains] for q in range(len(asked))]

    def _encode(self, request: Request, question: Question, room: int) -> np.ndarray:
        tokens = self.tokenizer.encode_prompt(request.prompt(question))
        arch, where = self.decoder.arch, question.origin or f"Question {question.id}"
        if len(tokens) + room > arch.max_positions:
            raise UserError(
                f"{where}: its prompt of {len(tokens)} tokens and {room} new ones exceed the "
                f"model's {arch.max_positions} positions. Shorten the question, or lower "
                "sampling.max_new_tokens or the number of demonstrations."
            )
        if max(tokens) >= arch.vocab_size:
            name = self.tokenizer.decode([max(tokens)], special=True)
            raise UserError(f"{where}: the model has no embedding for the token {name!r}.")
        return np.array(tokens, np.int32)


def _shared_length(prompts: Sequence[np.ndarray]) -> int:
    """Tokens that all prompts begin with; each keeps at least its last token for itself."""
    length = min(map(len, prompts)) - 1
    for prompt in prompts[1:]:
        differ = np.flatnonzero(prompt[:length] != prompts[0][:length])
        length = int(differ[0]) if differ.size else length
    return length
