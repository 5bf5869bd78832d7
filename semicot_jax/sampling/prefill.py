"""Fills the two shared levels of the cache: the prefix of all questions, and each question.

Letters: P prefix tokens, Q questions, S question tokens.
"""

import functools
from typing import NamedTuple

import jax
from jaxtyping import Array, Int

from semicot_jax.model.attention import KV, attend, join, visible
from semicot_jax.model.decoder import Decoder, Weights, as_cache
from semicot_jax.runtime.mesh import BATCH, constrain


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
    _, layers = decoder.run_cached(
        weights, tokens, positions, _attention, prefix.layers, (positions, prefix.positions)
    )
    return Level(
        constrain(layers, decoder.mesh, BATCH, "model"),
        constrain(positions, decoder.mesh, BATCH),
    )
