"""Losses that compare several chains of one question.

The package's docstring explains the notation of the formulas.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from semicot_jax.training.groups import mean, total
from semicot_jax.training.passes import Passes, as_loss, unit

_BETA = 0.5
_CLIP = 0.2
_BLOCK = 128  # the number of tokens whose cosines with the whole row exist at once


@as_loss("pairs", anchored=True)
def preference(p: Passes) -> Array:
    """Returns the loss of ScPO (Prasad et al. 2024), which is DPO against the anchor.

    Each token of a pair has the loss -ln σ(0.5 Σ ± ln(p(y) / a'(y))), plus the preferred chain's
    mean -ln p(y). The sum is over the pair's tokens. The sign is the chain's value, which is 1 for
    the preferred chain and -1 for the rejected one.
    """
    logs, signs, pair = p.log_p(p.student), p.notes.values, p.notes.groups
    lead = total(signs * (logs - p.log_p(p.teacher("anchor"))), pair)
    chosen = mean(logs, pair, where=signs > 0)
    gain = jax.nn.log_sigmoid(_BETA * lead) + chosen
    return -jnp.vdot(p.labeled, logs) - jnp.vdot(p.unlabeled, gain)


@as_loss("pairs", "advantages", anchored=True)
def policy_gradient(p: Passes) -> Array:
    """Returns GRPO's clipped loss, -min(ρ A, clip(ρ, 0.8, 1.2) A), where ρ = p(y) / a'(y).

    The advantage A is the chain's value, and the anchor stands for the policy that sampled the
    chains. TTRL (Zuo et al. 2025) and EMPO (Zhang et al. 2025) train with this loss.
    """
    logs, advantages = p.log_p(p.student), p.notes.values
    ratio = jnp.exp(jnp.minimum(logs - p.log_p(p.teacher("anchor")), 20))
    gain = jnp.minimum(ratio * advantages, jnp.clip(ratio, 1 - _CLIP, 1 + _CLIP) * advantages)
    return -jnp.vdot(p.labeled, logs) - jnp.vdot(p.unlabeled, gain)


@as_loss("clusters")
def affinity(p: Passes) -> Array:
    """Returns a graph consistency loss, the mean of (cos(zᵢ, zⱼ) - [same answer])².

    zᵢ is the mean hidden state of the token's chain, and j runs over the other chains of its group.
    Two chains have the same answer if their values are equal. Those of the majority, whose value is
    0, also get -ln p(y).
    """
    learned, clusters = p.notes.learned, p.notes.values
    chains, groups = p.batch.segments, p.notes.groups
    points = unit(mean(p.student.hidden, chains, where=learned))
    # Each other chain of the group counts once, however many tokens it has.
    shares = learned / jnp.maximum(total(learned, chains), 1)

    # Without the checkpoint, the gradient would keep the cosines of every block.
    @jax.checkpoint
    def error_at(place: tuple[Array, ...]) -> Float[Array, " R"]:
        point, cluster, chain, group = place
        errors = (jnp.einsum("rd,rjd->rj", point, points) - (cluster[:, None] == clusters)) ** 2
        others = shares * ((group[:, None] == groups) & (chain[:, None] != chains))
        return (others * errors).sum(-1) / jnp.maximum(others.sum(-1), 1)

    # A user's filter may put any number of chains in a group, so a token is compared with its row.
    places = tuple(each.swapaxes(0, 1) for each in (points, clusters, chains, groups))
    error = jax.lax.map(error_at, places, batch_size=_BLOCK).T
    return p.cross_entropy(p.batch.weights * (clusters == 0)) + jnp.vdot(p.unlabeled, error)
