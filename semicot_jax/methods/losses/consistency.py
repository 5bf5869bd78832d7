"""Losses that ask two readings of a kept chain to agree. Labeled ones keep the cross entropy."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from semicot_jax.training.groups import mean, total
from semicot_jax.training.passes import Passes, as_loss

_SHARPEN = 0.4
_RADIUS = 0.1  # of a perturbation, against the norm of the sequence's embeddings


def divergence(target: Float[Array, "*B V"], logits: Float[Array, "*B V"]) -> Float[Array, "*B"]:
    """KL(target ‖ logits)."""
    wanted = jax.nn.log_softmax(target)
    return jnp.sum(jnp.exp(wanted) * (wanted - jax.nn.log_softmax(logits)), -1)


def squared(first: Float[Array, "*B V"], second: Float[Array, "*B V"]) -> Float[Array, "*B"]:
    return jnp.sum((jax.nn.softmax(first) - jax.nn.softmax(second)) ** 2, -1)


def _with_labels(p: Passes, unlabeled: Float[Array, "R L"]) -> Array:
    return p.cross_entropy(p.labeled) + jnp.vdot(p.unlabeled, unlabeled)


@as_loss()
def sharpened(p: Passes) -> Array:
    """UDA."""
    passes = p.teacher("student"), p.student
    return _with_labels(p, p.per_token(lambda weak, own: divergence(weak / _SHARPEN, own), *passes))


@as_loss()
def like_itself(p: Passes) -> Array:
    """The Π-model: both passes get the gradient."""
    return _with_labels(p, p.per_token(squared, p.run(p.student.weights, noise=1), p.student))


@as_loss()
def like_ema(p: Passes) -> Array:
    """Mean Teacher."""
    return _with_labels(p, p.per_token(squared, p.teacher("ema", noise=1), p.student))


@as_loss("shares")
def three_grains(p: Passes) -> Array:
    """MGCAMT: weighted by the answer's vote share, and the EMA's confidence in step and chain."""
    teacher = p.teacher("ema")
    logs = p.log_p(teacher)
    step = mean(logs, p.batch.segments, p.notes.steps, where=p.notes.learned)
    chain = mean(logs, p.batch.segments, where=p.notes.learned)
    trust = p.notes.values * jnp.exp(step + chain)
    return _with_labels(p, trust * p.per_token(squared, teacher, p.student))


@as_loss()
def adversarial(p: Passes) -> Array:
    """VAT, with one power iteration from a random direction."""
    clean = p.teacher("student")
    embeddings = p.decoder.embed(clean.weights, p.notes.weak_tokens).astype(jnp.float32)

    def norm(vectors: Array) -> Array:
        return jnp.sqrt(total(jnp.sum(vectors**2, -1), p.notes.weak_segments))[..., None]

    def scaled(direction: Array) -> Array:
        return _RADIUS * norm(embeddings) * direction / jnp.maximum(norm(direction), 1e-20)

    def drift(shift: Array, weights: dict) -> Array:
        return p.per_token(divergence, clean, p.run(weights, shift=shift))

    probe = scaled(jax.random.normal(jax.random.fold_in(p.key, 1), embeddings.shape))
    steepest = jax.grad(lambda shift: drift(shift, clean.weights).sum())(probe)
    return _with_labels(p, drift(scaled(steepest), p.student.weights))
