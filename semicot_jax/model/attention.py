"""Plain attention over several sets of keys, which are joined in one float32 softmax.

Letters: L queries, T keys, N KV heads, G query heads per KV head, H head size.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from semicot_jax.model.products import product
from semicot_jax.runtime.platforms import Platform

MASKED = -1e30  # finite, so that a query that sees no key gives no NaN
_SPARE_KEYS = 16  # `attend_and_join` uses only one, but matrix units need aligned sizes


class KV(NamedTuple):
    """The keys and values of one layer."""

    keys: Float[Array, "*B N T H"]
    values: Float[Array, "*B N T H"]


class Narrow(NamedTuple):
    """Keys and values as matrices with few columns: keys transposed, and values sliced along H."""

    keys: Float[Array, "*B N H T"]
    values: list[Float[Array, "*B N T slice"]]


class Partial(NamedTuple):
    """Attention over one set of keys, before the softmax is normalized.

    Attributes:
        weighted: The sum of the values, each weighted by exp(score - `peak`).
        peak: What was subtracted from the scores to keep their exponentials finite.
        mass: The sum of the weights.
    """

    weighted: Float[Array, "*B L N G H"]
    peak: Float[Array, "*B L N G"]
    mass: Float[Array, "*B L N G"]


def visible(
    queries: Int[Array, "*B L"], keys: Int[Array, "*B T"], window: int | Array
) -> Bool[Array, "*B L T"]:
    """Returns which keys each query sees, given their positions. An empty slot's position is -1."""
    distance = queries[..., :, None] - keys[..., None, :]
    return (keys[..., None, :] >= 0) & (distance >= 0) & (distance < window)


def prefix_mask(
    positions: Int[Array, "*B L"], shared: Int[Array, "*B L"], length: int, window: int | Array
) -> Bool[Array, "*B L length"]:
    """Returns which prefix keys each query sees, if its prompt begins with `shared` of them."""
    keys = jnp.arange(length)
    return visible(positions, keys, window) & (keys < shared[..., None])


def score(
    queries: Float[Array, "*B L N G H"],
    kv: KV | Narrow,
    mask: Bool[Array, "*B L T"],
    cap: float | None,
    platform: Platform,
) -> Float[Array, "*B N L G T"]:
    """Returns the soft-capped and masked attention scores.

    Scores are too large to transpose cheaply, so the axis N stays where the keys have it.
    """
    heads = kv.keys.ndim - 3
    queries = jnp.moveaxis(queries, -3, heads)
    scores = product(queries, kv.keys, platform, isinstance(kv, KV), jnp.float32)
    if cap:
        scores = cap * jnp.tanh(scores / cap)
    return jnp.where(jnp.expand_dims(mask, (heads, -2)), scores, MASKED)


def weigh(
    scores: Float[Array, "*B N L G T"],
    peak: Float[Array, "*B N L G"],
    kv: KV | Narrow,
    platform: Platform,
) -> Partial:
    """Returns the partial attention that weights the values by exp(`scores` - `peak`)."""
    heads, weights = kv.keys.ndim - 3, jnp.exp(scores - peak[..., None])
    parts = [
        product(weights.astype(values.dtype), values, platform, dtype=jnp.float32)
        for values in jax.tree.leaves(kv.values)
    ]
    weighted = jnp.moveaxis(jnp.concatenate(parts, -1), heads, -3)
    return Partial(weighted, *(jnp.moveaxis(x, heads, -2) for x in (peak, weights.sum(-1))))


def attend(
    queries: Float[Array, "*B L N G H"],
    kv: KV | Narrow,
    mask: Bool[Array, "*B L T"],
    cap: float | None,
    platform: Platform,
) -> Partial:
    """Returns the partial attention of `queries` over one set of keys.

    Keys that lack the leading axes of `queries` are shared, and are read once for all queries.
    """
    scores = score(queries, kv, mask, cap, platform)
    return weigh(scores, jax.lax.stop_gradient(scores.max(-1)), kv, platform)


def _shares(parts: Sequence[Partial]) -> tuple[list[Array], Array]:
    """Returns the factor on each part's `weighted`, and the log-sum-exp of all their scores."""
    peak = functools.reduce(jnp.maximum, [part.peak for part in parts])
    scales = [jnp.exp(part.peak - peak) for part in parts]
    mass = sum(part.mass * scale for part, scale in zip(parts, scales, strict=True))
    return [scale / mass for scale in scales], peak + jnp.log(mass)


def join(*parts: Partial) -> Float[Array, "*B L N G H"]:
    """Returns the attention output that one softmax over the keys of all `parts` would give."""
    pairs = zip(parts, _shares(parts)[0], strict=True)
    return sum(part.weighted * share[..., None] for part, share in pairs)  # type: ignore


def attend_and_join(
    others: Sequence[Partial],
    queries: Float[Array, "*B L N G H"],
    kv: KV,
    mask: Bool[Array, "*B L T"],
    cap: float | None,
    platform: Platform,
) -> Float[Array, "*B L N G H"]:
    """Returns `join(attend(queries, kv, ...), *others)` for keys [N T H] that all queries share.

    On a GPU, XLA runs a whole softmax in one pass over the scores, but needs two passes if it must
    also return the peak. So the other parts enter this softmax as one more key, whose score is
    their log-sum-exp and whose value is their output.
    """
    length = kv.keys.shape[1]
    kv = jax.tree.map(lambda x: jnp.pad(x, ((0, 0), (0, _SPARE_KEYS), (0, 0))), kv)
    mask = jnp.pad(mask, (*[(0, 0)] * (mask.ndim - 1), (0, _SPARE_KEYS)))
    scores = score(queries, kv, mask, cap, platform)
    others_score = jnp.moveaxis(_shares(others)[1], -2, 0)[..., None]
    scores = jnp.where(jnp.arange(scores.shape[-1]) == length, others_score, scores)
    weights = jax.lax.optimization_barrier(jax.nn.softmax(scores).astype(kv.values.dtype))
    own = product(weights, kv.values, platform, dtype=jnp.float32)
    return jnp.moveaxis(own, 0, -3) + jnp.moveaxis(weights[..., length, None], 0, -3) * join(
        *others
    )
