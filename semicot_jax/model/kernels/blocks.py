"""The arguments and the running softmax that the paged kernels of GPUs and TPUs share.

Letters: Q blocks of M queries, P pages of B tokens, N KV heads, H head size.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from semicot_jax.model.attention import MASKED


class Pool(NamedTuple):
    """The pages on one device.

    Attributes:
        positions: The position of the token in each slot, or -1 for an empty slot.
        table: Page numbers, ordered so that any query's pages are consecutive. An index into the
            table is called an entry.
    """

    keys: Float[Array, "P N B H"]
    values: Float[Array, "P N B H"]
    positions: Int[Array, "P B"]
    table: Int[Array, " P"]


class Blocks(NamedTuple):
    """Queries in blocks. A block fetches each page once for all of its queries.

    Attributes:
        spans: Each query's (first, end, low, high). It sees those keys of the entries first ≤ e <
            end whose positions are low ≤ p < high. `low` is never negative.
        first: Each block's first entry. The entries first ≤ e < end hold all keys that it sees.
        end: The entry after each block's last.
        most_reads: An upper bound on the sum of `end - first`.
    """

    queries: Float[Array, "Q N M H"]
    spans: Int[Array, "Q 4 M"]
    first: Int[Array, " Q"]
    end: Int[Array, " Q"]
    most_reads: int


def softmax_step(
    scores: Float[Array, "M B"],
    seen: Bool[Array, "M B"],
    peak: Float[Array, "M ..."],
    mass: Float[Array, "M ..."],
    cap: float | None,
) -> tuple[Array, Array, Array, Array]:
    """Adds a page to a running softmax, whose largest score and sum are `peak` and `mass`.

    Returns the page's weights, the factor by which earlier weights shrink, and the new peak and
    mass. A query that has seen no key keeps the mass 0.
    """
    column = peak.ndim == 2  # a TPU keeps per-query values as columns, and a GPU as vectors
    if cap:
        scores = cap * jnp.tanh(scores * (1 / cap))
    scores = jnp.where(seen, scores, 2 * MASKED)  # far below even the initial peak, `MASKED`
    new_peak = jnp.maximum(peak, scores.max(1, keepdims=column))
    spread = new_peak if column else jax.lax.broadcast_in_dim(new_peak, scores.shape, (0,))
    weights, scale = jnp.exp(scores - spread), jnp.exp(peak - new_peak)
    return weights, scale, new_peak, mass * scale + weights.sum(1, keepdims=column)
