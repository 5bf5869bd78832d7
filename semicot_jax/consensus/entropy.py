"""Cluster sizes and answer entropy of one question. Equal answers share an id below K."""

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

NO_ANSWER = -1  # a cluster of its own, which counts in K and never wins
NO_CHAIN = -2  # padding, where this question has fewer chains than others

Weights = Float[Array, " K"] | float  # of the votes, above 0


def cluster_sizes(answer_ids: Int[Array, " K"], weights: Weights = 1.0) -> Float[Array, " K"]:
    """The total weight of each chain's cluster; 0 for padding."""
    slots = jnp.maximum(answer_ids, 0)
    same = jnp.zeros(len(answer_ids)).at[slots].add(weights * (answer_ids >= 0))[slots]
    return jnp.select([answer_ids >= 0, answer_ids == NO_ANSWER], [same, weights], 0)


def answer_entropy(answer_ids: Int[Array, " K"], weights: Weights = 1.0) -> Float[Array, ""]:
    """-Σ p ln p / ln K over clusters, from 0 to 1. Fewer than two chains show nothing: 1.

    A cluster's p is its share of the votes' weight.

    >>> round(float(answer_entropy(jnp.array([0, 0, 1, 1]))), 3)
    0.5
    """
    counts, sizes = cluster_sizes(answer_ids), cluster_sizes(answer_ids, weights)
    k, total = (counts > 0).sum(), ((counts > 0) * weights).sum()
    # Summed over chains, not clusters; a unanimous question adds exact zeros.
    surprise = jnp.where((counts > 0) & (counts < k), weights * jnp.log(total / sizes), 0).sum()
    return jnp.where(k < 2, 1, jnp.clip(surprise / (total * jnp.log(k)), 0, 1))
