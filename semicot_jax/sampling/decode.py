"""The jitted decode loop. Each row is one chain.

Rows are flat, so that finished ones can be dropped between calls. For the question level they are
gathered into a question × chain grid, which makes it one matrix product per question.

Letters: A replicas, R rows per replica, Q questions per replica, K chains, T cache slots,
N KV heads, G query heads per KV head, H head size. In the cache, A shares an axis with Q or R:
XLA reshapes an axis of size 1 away, and then copies the array at every step.
"""

import enum
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from semicot_jax.model.attention import KV, Partial, attend, join, visible
from semicot_jax.model.decoder import Decoder, Weights, as_cache
from semicot_jax.runtime.mesh import BATCH, constrain
from semicot_jax.sampling.prefill import Level
from semicot_jax.sampling.stopping import MATCHED, StopTables
from semicot_jax.sampling.tokens import choose

REPLY_TOKENS = 24  # the limit of a follow-up's reply
_SHORTEST_REPLY = 3  # a line break this early only opens the reply, as in ":\n\n42"


class Status(enum.IntEnum):
    LIVE = 0
    STOP = 1
    NEW_QUESTION = 2
    LENGTH = 3
    IDLE = 4  # padding, or a chain that the host has collected


class Rows(NamedTuple):
    """The state of each chain, [A R ...]: NumPy arrays on the host, JAX arrays in the loop."""

    status: Any
    token: Any  # the next input
    position: Any  # of that input
    drawn: Any  # tokens drawn for the chain, or for the reply
    cue_step: Any  # -1, or the steps taken since the follow-up began
    stop_state: Any
    key: Any  # [A R 2]
    cell: Any  # question * K + chain
    tokens: Any  # [A R T], -1 where nothing was drawn
    logprobs: Any  # [A R T]
    cached: Any  # [A R T], the position that each cache slot holds, or -1


class Controls(NamedTuple):
    """Traced, so that changing one compiles nothing."""

    temperature: Any
    top_k: Any
    top_p: Any
    max_new_tokens: Any
    cue: Any  # the tokens of the follow-up
    stops: StopTables


class Layout(NamedTuple):
    """What one step's attention needs beside the keys and values."""

    positions: Array  # [A R]
    cell: Array  # [A R]
    grid: Array  # [A Q K], the row in each cell; an empty cell names any row and is never read
    slot: Array  # the one cache slot that all rows write: per-row writes are slow on TPU
    cached: tuple[Array, Array, Array]  # positions per level: [P], [A*Q S], [A*R T]


take = jax.vmap(lambda array, indices: array[indices])  # within each replica: nothing moves between


def shared_attention(
    decoder: Decoder,
    window: int,
    levels: tuple[KV, KV, KV],
    layout: Layout,
    q: Array,
    k: Array,
    v: Array,
) -> tuple[Array, KV]:
    """Attention of each row's new token over prefix, question and its own completion."""
    prefix, questions, completions = levels

    def per_row(x: Array) -> Array:
        return x.reshape(-1, 1, *x.shape[2:])

    completions = jax.tree.map(
        lambda cache, new: jax.lax.dynamic_update_slice_in_dim(cache, new, layout.slot, axis=2),
        completions,
        as_cache(per_row(k), per_row(v)),
    )
    completions = constrain(completions, decoder.mesh, BATCH, "model")

    def over(level: int, kv: KV, q: Array, positions: Array) -> Partial:
        mask = visible(positions, layout.cached[level], window)
        return attend(q, kv, mask, decoder.arch.score_cap)

    def to_grid(x: Array) -> Array:
        return jax.lax.collapse(take(x, layout.grid), 0, 2)

    def to_rows(x: Array) -> Array:
        return take(x.reshape(len(q), -1, *x.shape[2:]), layout.cell)

    on_prefix = over(0, prefix, q, layout.positions)
    on_question = jax.tree.map(to_rows, over(1, questions, to_grid(q), to_grid(layout.positions)))
    on_own = over(2, completions, per_row(q), per_row(layout.positions))
    on_own = jax.tree.map(lambda x: x.reshape(*q.shape[:2], *x.shape[2:]), on_own)
    return join(on_prefix, on_question, on_own), completions


def _write(buffer: Array, values: Array, slot: Array) -> Array:
    return jax.lax.dynamic_update_index_in_dim(buffer, values, slot, axis=2)


def _advance(rows: Rows, logits: Array, slot: Array, controls: Controls) -> Rows:
    """Draws each live row's next token, and notes why a row ends."""
    stops, live, replying = controls.stops, rows.status == Status.LIVE, rows.cue_step >= 0

    def choose_one(key: Array, drawn: Array, logits: Array, greedy: Array) -> tuple[Array, Array]:
        key = jax.random.fold_in(jax.random.wrap_key_data(key, impl="threefry2x32"), drawn)
        logits = jnp.where(stops.known, logits, -jnp.inf)
        return choose(key, logits, greedy, controls.temperature, controls.top_k, controls.top_p)

    token, logprob = jax.vmap(jax.vmap(choose_one))(rows.key, rows.drawn, logits, replying)
    cue_step = rows.cue_step + (live & replying)
    forced = replying & (cue_step < controls.cue.size)
    drew = live & ~forced
    drawn = rows.drawn + drew
    stop_state = stops.transitions[rows.stop_state, token]
    reply_ended = replying & stops.ends_line[token] & (drawn > _SHORTEST_REPLY)
    status = jnp.select(
        [
            ~drew,
            stops.ends_turn[token] | reply_ended,
            stop_state == MATCHED,
            drawn >= jnp.where(replying, REPLY_TOKENS, controls.max_new_tokens),
        ],
        [rows.status, Status.STOP.value, Status.NEW_QUESTION.value, Status.LENGTH.value],
        Status.LIVE.value,
    )
    return rows._replace(
        status=status,
        token=jnp.where(forced, controls.cue[cue_step], token),
        position=rows.position + live,
        drawn=drawn,
        cue_step=cue_step,
        stop_state=jnp.where(drew, stop_state, rows.stop_state),
        tokens=_write(rows.tokens, jnp.where(drew, token, -1), slot),
        logprobs=_write(rows.logprobs, logprob, slot),
    )


@functools.partial(jax.jit, static_argnums=0, donate_argnames="completions")
def decode(
    decoder: Decoder,
    weights: Weights,
    prefix: Level,
    questions: Level,
    completions: list[KV],
    rows: Rows,
    grid: Array,
    slot: Array,
    few: Array,
    controls: Controls,
) -> tuple[list[KV], Rows, Array]:
    """Decodes until the cache is full, or no replica has more than `few` live rows."""
    State = tuple[list[KV], Rows, Array]

    def unfinished(state: State) -> Array:
        _, rows, slot = state
        return (slot < rows.cached.shape[-1]) & ((rows.status == Status.LIVE).sum(1).max() > few)

    def step(state: State) -> State:
        completions, rows, slot = state
        live = rows.status == Status.LIVE
        rows = rows._replace(cached=_write(rows.cached, jnp.where(live, rows.position, -1), slot))
        cached = (prefix.positions, questions.positions, jax.lax.collapse(rows.cached, 0, 2))
        hidden, completions = decoder.run_cached(
            weights,
            rows.token,
            rows.position,
            shared_attention,
            list(zip(prefix.layers, questions.layers, completions, strict=True)),
            Layout(rows.position, rows.cell, grid, slot, cached),
        )
        rows = _advance(rows, decoder.logits(weights, hidden), slot, controls)
        return completions, constrain(rows, decoder.mesh, BATCH), slot + 1

    completions, rows, slot = jax.lax.while_loop(unfinished, step, (completions, rows, slot))
    # Replicated, so that each host of a model that spans hosts can read them and decide alike.
    return completions, constrain(rows, decoder.mesh), constrain(slot, decoder.mesh)
