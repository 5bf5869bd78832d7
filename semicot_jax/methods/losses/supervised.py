"""Losses that take a kept chain for a label."""

import jax.numpy as jnp
from jaxtyping import Array

from semicot_jax.training.groups import total
from semicot_jax.training.passes import OWN, RIGHT_LABELS, Passes, as_loss, log_p

_PACE = 10  # of the log temperature, which would hardly move at a fine-tuning learning rate


@as_loss(init=lambda key, width: {"bias": jnp.zeros(())})
def learned_temperature(p: Passes) -> Array:
    """SWIFT: the cross entropy of logits / T, where T starts at `loss_temperature`."""
    temperature = p.method.loss_temperature * jnp.exp(_PACE * p.trained[OWN]["bias"])

    def tempered(logits: Array, targets: Array) -> Array:
        return log_p(logits / temperature, targets)

    return -jnp.vdot(p.batch.weights, p.per_token(tempered, p.student, arrays=[p.batch.targets]))


@as_loss("margins")
def margin(p: Passes) -> Array:
    """DebiasPL: at a kept chain's answer, each class's logit gets that class's margin."""

    def shifted(logits: Array, targets: Array, answers: Array) -> Array:
        return log_p(logits + answers[..., None] * p.extras.get("margins", 0), targets)

    arrays = p.batch.targets, p.notes.answers & p.notes.unlabeled
    return -jnp.vdot(p.batch.weights, p.per_token(shifted, p.student, arrays=arrays))


@as_loss(*RIGHT_LABELS, "negatives", "pairs", "advantages")
def unlikelihood(p: Passes) -> Array:
    """UPS: a chain with a negative value pays -ln(1 - p(its answer)) instead."""
    logs, answers = p.log_p(p.student), p.notes.answers
    answer = total(logs * answers, p.batch.segments)
    unlikely = -jnp.log(-jnp.expm1(jnp.minimum(answer, -1e-6))) * answers
    return jnp.vdot(p.batch.weights, jnp.where(p.notes.values < 0, unlikely, -logs))
