"""Losses over several chains of one question."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from semicot_jax.training.groups import mean, total
from semicot_jax.training.passes import Passes, as_loss, unit

_BETA = 0.5
_CLIP = 0.2
_BLOCK = 128  # tokens whose cosines with the whole row exist at once


@as_loss("pairs", anchored=True)
def preference(p: Passes) -> Array:
    """ScPO: DPO against the anchor, plus the chosen chain's mean -ln p. Values are ±1."""
    logs, signs, pair = p.log_p(p.student), p.notes.values, p.notes.groups
    lead = total(signs * (logs - p.log_p(p.teacher("anchor"))), pair)
    chosen = mean(logs, pair, where=signs > 0)
    return -jnp.vdot(p.labeled, logs) - jnp.vdot(
        p.unlabeled, jax.nn.log_sigmoid(_BETA * lead) + chosen
    )


@as_loss("pairs", "advantages", anchored=True)
def policy_gradient(p: Passes) -> Array:
    """GRPO's clipped objective. Values are advantages, and the anchor drew the chains."""
    logs, advantages = p.log_p(p.student), p.notes.values
    ratio = jnp.exp(jnp.minimum(logs - p.log_p(p.teacher("anchor")), 20))
    gain = jnp.minimum(ratio * advantages, jnp.clip(ratio, 1 - _CLIP, 1 + _CLIP) * advantages)
    return -jnp.vdot(p.labeled, logs) - jnp.vdot(p.unlabeled, gain)


@as_loss("clusters")
def affinity(p: Passes) -> Array:
    """Two chains' cosine should be 1 if their values agree, and else 0. Value 0 is learned too."""
    learned, clusters = p.notes.learned, p.notes.values
    chains, groups = p.batch.segments, p.notes.groups
    points = unit(mean(p.student.hidden, chains, where=learned))
    # Each other chain of the group counts once, however many tokens it has.
    shares = learned / jnp.maximum(total(learned, chains), 1)

    @jax.checkpoint  # or the gradient would keep the cosines of every block
    def error_at(place: tuple[Array, ...]) -> Float[Array, " R"]:
        point, cluster, chain, group = place
        errors = (jnp.einsum("rd,rjd->rj", point, points) - (cluster[:, None] == clusters)) ** 2
        others = shares * ((group[:, None] == groups) & (chain[:, None] != chains))
        return (others * errors).sum(-1) / jnp.maximum(others.sum(-1), 1)

    # A user's gate may put any number of chains in a group, so a token meets its whole row.
    places = tuple(each.swapaxes(0, 1) for each in (points, clusters, chains, groups))
    error = jax.lax.map(error_at, places, batch_size=_BLOCK).T
    return p.cross_entropy(p.batch.weights * (clusters == 0)) + jnp.vdot(p.unlabeled, error)
