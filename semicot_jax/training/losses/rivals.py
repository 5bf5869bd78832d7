"""Losses over several chains of one question."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array

from semicot_jax.training.passes import Loss, Passes, mean, same, total, unit

_BETA = 0.5
_CLIP = 0.2


@functools.partial(Loss, anchored=True)
def preference(p: Passes) -> Array:
    """ScPO: DPO against the anchor, plus the chosen chain's mean -ln p. Values are ±1."""
    logs, signs, pair = p.log_p(p.student), p.notes.values, same(p.notes.bundles)
    lead = total(signs * (logs - p.log_p(p.teacher("anchor"))), pair)
    chosen = mean(logs, pair & (signs > 0)[:, None, :])
    return -jnp.vdot(p.labeled, logs) - jnp.vdot(
        p.unlabeled, jax.nn.log_sigmoid(_BETA * lead) + chosen
    )


@functools.partial(Loss, anchored=True)
def policy_gradient(p: Passes) -> Array:
    """GRPO's clipped objective. Values are advantages, and the anchor drew the chains."""
    logs, advantages = p.log_p(p.student), p.notes.values
    ratio = jnp.exp(jnp.minimum(logs - p.log_p(p.teacher("anchor")), 20))
    gain = jnp.minimum(ratio * advantages, jnp.clip(ratio, 1 - _CLIP, 1 + _CLIP) * advantages)
    return -jnp.vdot(p.labeled, logs) - jnp.vdot(p.unlabeled, gain)


@Loss
def affinity(p: Passes) -> Array:
    """Two chains' cosine should be 1 if their values agree, and else 0. Value 0 is learned too."""
    learned, clusters = p.notes.learned[:, None, :], p.notes.values
    chain = same(p.batch.segments) & learned
    points = unit(mean(p.student.hidden, chain))
    errors = (jnp.einsum("rid,rjd->rij", points, points) - same(clusters)) ** 2
    # Each other chain of the bundle counts once, however many tokens it has.
    others = (same(p.notes.bundles) & learned & ~chain) / jnp.maximum(chain.sum(-1), 1)[:, None, :]
    error = (others * errors).sum(-1) / jnp.maximum(others.sum(-1), 1)
    return p.cross_entropy(p.batch.weights * (clusters == 0)) + jnp.vdot(p.unlabeled, error)
