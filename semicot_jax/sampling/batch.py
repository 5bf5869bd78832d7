"""One batch on the devices, which drops finished rows and grows its cache between decode calls.

Letters: A replicas, R rows per replica, Q questions per replica, K chains, T cache slots.
"""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array

from semicot_jax.model.attention import KV
from semicot_jax.model.decoder import Decoder, Weights
from semicot_jax.runtime.mesh import BATCH, constrain, num_replicas, put
from semicot_jax.sampling import shapes
from semicot_jax.sampling.decode import Controls, Rows, Status, decode, take
from semicot_jax.sampling.prefill import Level, prefill_questions

SHORTEST_PROMPT = 32


def padded(tokens: Sequence[np.ndarray], start: int) -> tuple[np.ndarray, np.ndarray]:
    """Token lists as one array of a bucketed width, and their positions from `start`."""
    width = shapes.bucket(max(map(len, tokens)), SHORTEST_PROMPT)
    columns = np.arange(width, dtype=np.int32)
    used = columns < np.array([len(row) for row in tokens])[:, None]
    array = np.zeros(used.shape, np.int32)
    array[used] = np.concatenate(tokens)
    return array, np.where(used, start + columns, -1)


def first_rows(token: np.ndarray, position: np.ndarray, key: np.ndarray, slots: int) -> Rows:
    """Rows [A R] that are about to read their prompt's last token; a position of -1 is padding."""
    zeros = np.zeros(token.shape, np.int32)
    empty = np.full((*token.shape, slots), -1, np.int32)
    return Rows(
        status=np.where(position < 0, Status.IDLE, Status.LIVE).astype(np.int32),
        token=token,
        position=position,
        drawn=zeros,
        cue_step=zeros - 1,
        stop_state=zeros.astype(np.int8),
        key=key,
        cell=zeros + np.arange(token.shape[1], dtype=np.int32),
        tokens=empty,
        logprobs=empty.astype(np.float32),
        cached=empty,
    )


def completion_cache(decoder: Decoder, rows: int, slots: int) -> list[KV]:
    """The abstract completion level, [A*R N T H] per array."""
    shape = (num_replicas(decoder.mesh) * rows, decoder.cache_heads, slots, decoder.arch.head_size)
    sharding = NamedSharding(decoder.mesh, PartitionSpec(BATCH, "model"))
    array = jax.ShapeDtypeStruct(shape, decoder.dtype, sharding=sharding)
    return [KV(array, array)] * decoder.arch.num_layers  # type: ignore[arg-type]


def _kept(array: Array, kept: Array) -> Array:
    return jax.lax.collapse(take(array.reshape(len(kept), -1, *array.shape[1:]), kept), 0, 2)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _keep(mesh: Mesh, slots: int, layer: KV, kept: Array) -> KV:
    """The `kept` rows or questions of each replica, padded to `slots`."""
    room = [(0, 0), (0, 0), (0, slots - layer.keys.shape[2]), (0, 0)]
    return constrain(KV(*(jnp.pad(_kept(x, kept), room) for x in layer)), mesh, BATCH, "model")


@functools.partial(jax.jit, static_argnums=0)
def _keep_positions(mesh: Mesh, positions: Array, kept: Array) -> Array:
    return constrain(_kept(positions, kept), mesh, BATCH)


class Batch:
    """`rows` is on the host between calls of `decode`, where the sampler may read and edit it."""

    def __init__(
        self,
        decoder: Decoder,
        weights: Weights,
        prefix: Level,
        prefix_length: int,
        prompts: Sequence[np.ndarray],
        keys: np.ndarray,
        max_slots: int,
    ) -> None:
        """`prompts` are the tokens after the prefix, and `keys` is [len(prompts) K 2]."""
        self.decoder, self.weights, self.prefix = decoder, weights, prefix
        self.num_chains, self.max_slots, self.slot = keys.shape[1], max_slots, 0
        replicas = num_replicas(decoder.mesh)
        self.num_questions = shapes.bucket(-(-len(prompts) // replicas))  # per replica
        padding = replicas * self.num_questions - len(prompts)

        def deal(array: np.ndarray, fill: int = 0) -> np.ndarray:
            """[question ...] to [A Q ...], in turn, so that padding is spread over the replicas."""
            room = [(0, padding)] + [(0, 0)] * (array.ndim - 1)
            array = np.pad(array, room, constant_values=fill)
            return array.reshape(-1, replicas, *array.shape[1:]).swapaxes(0, 1)

        def per_chain(values: Sequence[int], fill: int) -> np.ndarray:
            return deal(np.array(values, np.int32), fill).repeat(self.num_chains, axis=1)

        # The last prompt token is each chain's first input, so that prefill needs no logits.
        tokens, positions = padded([prompt[:-1] for prompt in prompts], prefix_length)
        dealt = np.concatenate(deal(tokens)), np.concatenate(deal(positions, -1))
        inputs = put(dealt, decoder.mesh, BATCH)
        self.questions = prefill_questions(decoder, weights, prefix, *inputs)
        self.rows = first_rows(
            per_chain([prompt[-1] for prompt in prompts], 0),
            per_chain([prefix_length + len(prompt) - 1 for prompt in prompts], -1),
            deal(keys).reshape(replicas, -1, 2),
            shapes.more_slots(0, max_slots),
        )
        self.question = per_chain(range(len(prompts)), -1)  # of each row, as an index of `prompts`
        self.completions = jax.tree.map(
            lambda x: jnp.zeros(x.shape, x.dtype, device=x.sharding),
            completion_cache(decoder, *self.rows.cached.shape[1:]),
        )

    def decode(self, controls: Controls) -> int:
        """Decodes until a resize is due, and returns the row-steps that it spent."""
        mesh, (replicas, count) = self.decoder.mesh, self.rows.status.shape
        grid = np.zeros((replicas, self.num_questions * self.num_chains), np.int32)
        replica, row = np.nonzero(self.rows.status == Status.LIVE)
        grid[replica, self.rows.cell[replica, row]] = row
        self.completions, rows, slot = decode(
            self.decoder,
            self.weights,
            self.prefix,
            self.questions,
            self.completions,
            *put((self.rows, grid.reshape(replicas, -1, self.num_chains)), mesh, BATCH),
            *put((np.int32(self.slot), np.int32(shapes.fewer_rows(count))), mesh),
            controls,
        )
        self.rows = jax.tree.map(np.array, rows)
        steps, self.slot = int(slot) - self.slot, int(slot)
        return steps * replicas * count

    def resize(self) -> None:
        """Moves the live rows to the smallest shape that holds them and their next token."""
        live = self.rows.status == Status.LIVE
        count, slots = live.shape[1], shapes.more_slots(self.slot, self.max_slots)
        while live.sum(1).max() <= shapes.fewer_rows(count):
            count = shapes.fewer_rows(count)
        if (count, slots) == self.rows.cached.shape[1:]:
            return
        kept = np.argsort(~live, axis=1, kind="stable")[:, :count]
        replica = np.arange(len(kept))[:, None]

        def pick(array: np.ndarray) -> np.ndarray:
            return array[replica, kept]

        def grow(array: np.ndarray) -> np.ndarray:
            return np.pad(array, [(0, 0), (0, 0), (0, slots - array.shape[2])], constant_values=-1)

        rows, self.question = jax.tree.map(pick, (self.rows, self.question))
        self.rows = rows._replace(
            tokens=grow(rows.tokens), logprobs=grow(rows.logprobs), cached=grow(rows.cached)
        )
        mesh = self.decoder.mesh
        on_devices = put(kept, mesh, BATCH)
        for layer, cache in enumerate(self.completions):  # so that only one layer is held twice
            self.completions[layer] = _keep(mesh, slots, cache, on_devices)
        if count < self.num_questions:
            self._keep_live_questions(count)

    def _keep_live_questions(self, count: int) -> None:
        """With fewer rows than questions, each row takes a copy of its question."""
        mesh, (layers, positions) = self.decoder.mesh, self.questions
        question, chain = np.divmod(self.rows.cell, self.num_chains)
        kept = put(question, mesh, BATCH)
        self.questions = Level(
            [_keep(mesh, positions.shape[1], layer, kept) for layer in layers],
            _keep_positions(mesh, positions, kept),
        )
        cell = np.arange(count, dtype=np.int32) * self.num_chains + chain
        self.rows, self.num_questions = self.rows._replace(cell=cell), count
