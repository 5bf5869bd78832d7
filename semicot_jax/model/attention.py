"""Attention over several sets of keys, joined in one float32 softmax.

Letters: L queries, T keys, N KV heads, G query heads per KV head, H head size.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

MASKED = -1e30  # finite, so that a query that sees no key gives no NaN


class KV(NamedTuple):
    keys: Float[Array, "*B N T H"]
    values: Float[Array, "*B N T H"]


class Narrow(NamedTuple):
    """The same with short rows: the keys transposed, and the values in slices of H."""

    keys: Float[Array, "*B N H T"]
    values: list[Float[Array, "*B N T slice"]]


class Partial(NamedTuple):
    """Attention over one set of keys, before the softmax's division."""

    weighted: Float[Array, "*B L N G H"]
    peak: Float[Array, "*B L N G"]
    mass: Float[Array, "*B L N G"]


def visible(
    queries: Int[Array, "*B L"], keys: Int[Array, "*B T"], window: int | Array
) -> Bool[Array, "*B L T"]:
    """Which key positions each query position sees. An empty slot has the position -1."""
    distance = queries[..., :, None] - keys[..., None, :]
    return (keys[..., None, :] >= 0) & (distance >= 0) & (distance < window)


def score(
    queries: Float[Array, "*B L N G H"],
    kv: KV | Narrow,
    mask: Bool[Array, "*B L T"],
    cap: float | None,
) -> Float[Array, "*B L N G T"]:
    scores = _product(queries, kv.keys, over=-2 if isinstance(kv, Narrow) else -1)
    if cap:
        scores = cap * jnp.tanh(scores / cap)
    return jnp.where(mask[..., None, None, :], scores, MASKED)


def weigh(scores: Float[Array, "*B L N G T"], peak: Array, kv: KV | Narrow) -> Partial:
    weights = jnp.exp(scores - peak[..., None])
    parts = [_product(weights.astype(v.dtype), v, over=-2) for v in jax.tree.leaves(kv.values)]
    return Partial(jnp.concatenate(parts, -1), peak, weights.sum(-1))


def attend(
    queries: Float[Array, "*B L N G H"],
    kv: KV | Narrow,
    mask: Bool[Array, "*B L T"],
    cap: float | None,
) -> Partial:
    """Keys that lack the leading axes of `queries` are shared, and read once for all of them."""
    scores = score(queries, kv, mask, cap)
    return weigh(scores, jax.lax.stop_gradient(scores.max(-1)), kv)


def _product(x: Float[Array, "*B L N G X"], cache: Float[Array, "*B N T H"], over: int) -> Array:
    """Sums X against the cache's axis `over`. Unlike `einsum`, it never transposes the cache."""
    batch = tuple(range(cache.ndim - 2))
    x = jnp.moveaxis(x, -3, batch[-1])
    axes = ((x.ndim - 1,), (cache.ndim + over,)), (batch, batch)
    product = jax.lax.dot_general(x, cache, axes, preferred_element_type=jnp.float32)
    return jnp.moveaxis(product, batch[-1], -3)


def join(*parts: Partial) -> Float[Array, "*B L N G H"]:
    """Equals one softmax over the keys of all parts."""
    peak = functools.reduce(jnp.maximum, [part.peak for part in parts])
    scales = [jnp.exp(part.peak - peak) for part in parts]
    mass = sum(part.mass * scale for part, scale in zip(parts, scales, strict=True))
    return sum(  # type: ignore[return-value]
        part.weighted * (scale / mass)[..., None] for part, scale in zip(parts, scales, strict=True)
    )
