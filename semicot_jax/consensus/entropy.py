"""Computes the cluster sizes and the answer entropy of one question.

`answer_ids` has an id for each of the K chains. Chains with equal answers share an id below K.
"""

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

NO_ANSWER = -1  # such a chain is a cluster of its own, which counts in K but never wins
NO_CHAIN = -2  # the padding of a question that has fewer chains than others

Weights = Float[Array, " K"] | float  # the weights of the votes, which are above 0


def cluster_sizes(answer_ids: Int[Array, " K"], weights: Weights = 1.0) -> Float[Array, " K"]:
    """Returns the total weight of each chain's cluster, or 0 for padding."""
    slots = jnp.maximum(answer_ids, 0)
    same = jnp.zeros(len(answer_ids)).at[slots].add(weights * (answer_ids >= 0))[slots]
    return jnp.select([answer_ids >= 0, answer_ids == NO_ANSWER], [same, weights], 0)


def answer_entropy(answer_ids: Int[Array, " K"], weights: Weights = 1.0) -> Float[Array, ""]:
    """Returns -Σ p ln p / ln K, where p is a cluster's share of the votes' weight.

    It ranges from 0 to 1. Fewer than two chains cannot show agreement, so their entropy is 1.

    >>> round(float(answer_entropy(jnp.array([0, 0, 1, 1]))), 3)
    0.5
    """
    counts, sizes = cluster_sizes(answer_ids), cluster_sizes(answer_ids, weights)
    k, total = (counts > 0).sum(), ((counts > 0) * weights).sum()
    # The sum is over chains and not clusters. For a unanimous question, every term is exactly 0.
    surprise = jnp.where((counts > 0) & (counts < k), weights * jnp.log(total / sizes), 0).sum()
    return jnp.where(k < 2, 1, jnp.clip(surprise / (total * jnp.log(k)), 0, 1))
