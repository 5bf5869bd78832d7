"""Fills the two shared levels of the cache: the prefix of all questions, and each question.

Letters: P prefix tokens, Q questions, S question tokens.
"""

import functools
from typing import NamedTuple

import jax
from jaxtyping import Array, Int

from semicot_jax.model.attention import KV, attend, join, visible
from semicot_jax.model.decoder import Decoder, Weights, as_cache
from semicot_jax.runtime.mesh import BATCH, constrain, num_replicas
from semicot_jax.sampling.shapes import questions_at_once


class Level(NamedTuple):
    """One level of the cache. Padding has the position -1."""

    layers: list[KV]
    positions: Int[Array, "*B T"]


def _attention(
    decoder: Decoder,
    window: int,
    prefix: KV | None,
    context: tuple[Array, Array | None],
    q: Array,
    k: Array,
    v: Array,
) -> tuple[Array, KV]:
    positions, prefix_positions = context
    own, cap = as_cache(k, v), decoder.arch.score_cap
    parts = [attend(q, own, visible(positions, positions, window), cap)]
    if prefix is not None and prefix_positions is not None:
        parts.append(attend(q, prefix, visible(positions, prefix_positions, window), cap))
    return join(*parts), own


@functools.partial(jax.jit, static_argnums=0)
def prefill_prefix(
    decoder: Decoder, weights: Weights, tokens: Int[Array, " P"], positions: Int[Array, " P"]
) -> Level:
    nothing = [None] * decoder.arch.num_layers
    _, layers = decoder.run_cached(
        weights, tokens[None], positions[None], _attention, nothing, (positions[None], None)
    )
    layers = jax.tree.map(lambda x: x[0], layers)
    return Level(constrain(layers, decoder.mesh, "model"), constrain(positions, decoder.mesh))


@functools.partial(jax.jit, static_argnums=0)
def prefill_questions(
    decoder: Decoder,
    weights: Weights,
    prefix: Level,
    tokens: Int[Array, "Q S"],
    positions: Int[Array, "Q S"],
) -> Level:
    replicas, (total, length) = num_replicas(decoder.mesh), tokens.shape
    count = questions_at_once(total // replicas, length)

    def prefill(group: tuple[Array, Array]) -> list[KV]:
        tokens, positions = constrain(group, decoder.mesh, BATCH)
        context = positions, prefix.positions
        return decoder.run_cached(weights, tokens, positions, _attention, prefix.layers, context)[1]

    def split(x: Array) -> Array:
        """Into groups that take `count` questions from each replica."""
        return jax.lax.collapse(x.reshape(replicas, -1, count, length).swapaxes(0, 1), 1, 3)

    def unsplit(x: Array) -> Array:
        return jax.lax.collapse(
            x.reshape(len(x), replicas, count, *x.shape[2:]).swapaxes(0, 1), 0, 3
        )

    layers = jax.tree.map(unsplit, jax.lax.map(prefill, (split(tokens), split(positions))))
    return Level(
        constrain(layers, decoder.mesh, BATCH, "model"),
        constrain(positions, decoder.mesh, BATCH),
    )
