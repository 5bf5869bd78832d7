"""Losses with small heads of their own, which are trained but never exported."""

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from semicot_jax.methods.losses.consistency import divergence, squared
from semicot_jax.model.decoder import Weights
from semicot_jax.training.groups import mean
from semicot_jax.training.logits import Pass
from semicot_jax.training.passes import OWN, Passes, as_loss, log_p, unit

_DOMAIN_WEIGHT = 0.1
_HEAD_RANK = 16
_PERTURBATION = 0.3

_fixed = jax.lax.stop_gradient


def _new_probe(key: Array, width: int) -> Weights:
    return {"weight": jnp.zeros(width), "bias": jnp.zeros(())}


def _probe(own: Weights, hidden: Float[Array, "R L D"]) -> Float[Array, "R L"]:
    return hidden.shape[-1] ** 0.5 * unit(hidden) @ own["weight"] + own["bias"]


@as_loss(init=_new_probe)
def follow_peer(p: Passes) -> Array:
    """GCT: each student's probe learns its error on labeled tokens, and the worse one follows."""
    logs, peer = p.log_p(p.student), p.teacher("peer")
    flaw = _probe(p.trained[OWN], _fixed(p.student.hidden))
    detector = optax.sigmoid_binary_cross_entropy(flaw, _fixed(1 - jnp.exp(logs)))
    follows = _probe(peer.weights[OWN], peer.hidden) <= flaw
    distance = p.per_token(divergence, peer, p.student)
    return jnp.vdot(p.labeled, detector - logs) + jnp.vdot(p.unlabeled, follows * distance)


@as_loss(init=_new_probe)
def domain(p: Passes) -> Array:
    """Adaptive Teacher: a probe tells labeled questions from unlabeled; the student thwarts it."""
    # The weak view, or the probe would only learn to see the strong one.
    hidden, notes = p.run(p.student.weights).hidden, p.notes
    in_prompt = ~jnp.roll(notes.learned, 1, axis=1) | (notes.weak_positions == 0)
    question = mean(hidden, notes.weak_segments, where=in_prompt)
    guess = _probe(p.trained[OWN], 2 * _fixed(question) - question)  # reverses the gradient
    errors = optax.sigmoid_binary_cross_entropy(guess, notes.unlabeled)
    return p.cross_entropy(p.batch.weights) + _DOMAIN_WEIGHT * jnp.vdot(p.batch.weights, errors)


def _new_heads(key: Array, width: int) -> Weights:
    down = jax.random.normal(key, (2, width, _HEAD_RANK)) * width**-0.5
    return {"down": down, "up": jnp.zeros((2, _HEAD_RANK, width))}


@as_loss(init=_new_heads)
def auxiliary_heads(p: Passes) -> Array:
    """CCT: two heads read noisy and thinned hidden states. The main head learns labels alone."""
    main, hidden, own = _fixed(p.student), p.student.hidden, p.trained[OWN]
    noise, thinning = jax.random.uniform(jax.random.fold_in(p.key, 1), (2, *hidden.shape))
    factors = 1 + _PERTURBATION * (2 * noise - 1), thinning >= _PERTURBATION

    def error(wanted: Array, logits: Array, targets: Array) -> Array:
        return squared(wanted, logits) - log_p(logits, targets)

    loss = p.cross_entropy(p.labeled)
    for factor, down, up in zip(factors, own["down"], own["up"], strict=True):
        seen = hidden * factor
        head = Pass(main.weights, (seen + seen @ down @ up).astype(hidden.dtype))
        loss += jnp.vdot(p.unlabeled, p.per_token(error, main, head, arrays=[p.batch.targets])) / 2
    return loss
