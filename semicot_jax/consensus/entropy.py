"""Cluster sizes and answer entropy of one question. Chains with equal answers share an id."""

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

NO_ANSWER = -1  # a cluster of its own, which counts in K and never wins
NO_CHAIN = -2  # padding, where this question has fewer chains than others


def cluster_sizes(answer_ids: Int[Array, " K"]) -> Int[Array, " K"]:
    """The size of each chain's cluster; 0 for padding."""
    same = (answer_ids[:, None] == answer_ids[None, :]).sum(-1)
    return jnp.select([answer_ids >= 0, answer_ids == NO_ANSWER], [same, 1], 0)


def answer_entropy(answer_ids: Int[Array, " K"]) -> Float[Array, ""]:
    """-Σ p ln p / ln K over clusters, from 0 to 1. Fewer than two chains show nothing: 1.

    >>> round(float(answer_entropy(jnp.array([0, 0, 1, 1]))), 3)
    0.5
    """
    sizes = cluster_sizes(answer_ids)
    k = (sizes > 0).sum()
    # Summed over chains, not clusters; a unanimous question adds exact zeros.
    surprise = jnp.where((sizes > 0) & (sizes < k), jnp.log(k / sizes), 0).sum()
    return jnp.where(k < 2, 1, jnp.minimum(surprise / (k * jnp.log(k)), 1))
