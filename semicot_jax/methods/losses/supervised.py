"""Variants of the cross entropy, which treat a pseudo-labeled chain as a label.

The package's docstring explains the notation of the formulas.
"""

import jax.numpy as jnp
from jaxtyping import Array

from semicot_jax.training.groups import total
from semicot_jax.training.passes import OWN, RIGHT_LABELS, Passes, as_loss, log_p

# The log temperature would hardly move at a fine-tuning learning rate, so its parameter is scaled.
_LOG_SCALE = 10


@as_loss(init=lambda key, width: {"bias": jnp.zeros(())})
def learned_temperature(p: Passes) -> Array:
    """Returns the loss of SWIFT (Liu et al. 2025), -ln p(y) with the logits divided by T.

    T is learned, starts at `train.loss_temperature`, and applies to labeled chains too.
    """
    temperature = p.method.loss_temperature * jnp.exp(_LOG_SCALE * p.trained[OWN]["bias"])

    def tempered(logits: Array, targets: Array) -> Array:
        return log_p(logits / temperature, targets)

    return -jnp.vdot(p.batch.weights, p.per_token(tempered, p.student, arrays=[p.batch.targets]))


@as_loss("margins")
def margin(p: Passes) -> Array:
    """Returns the loss of DebiasPL (Wang et al. 2022), -ln p(y) with margins at the answer.

    At the tokens of the answer, 0.4 ln(C q) is added to the logit of each of the C classes. The
    filter computes these margins from q, which is how often the class is predicted.
    """

    def shifted(logits: Array, targets: Array, answers: Array) -> Array:
        return log_p(logits + answers[..., None] * p.extras.get("margins", 0), targets)

    arrays = p.batch.targets, p.notes.answers & p.notes.unlabeled
    return -jnp.vdot(p.batch.weights, p.per_token(shifted, p.student, arrays=arrays))


@as_loss(*RIGHT_LABELS, "negatives", "pairs", "advantages")
def unlikelihood(p: Passes) -> Array:
    """Returns the loss of UPS (Rizve et al. 2021), -ln p(y) unless the chain's value is negative.

    Such a chain instead has -ln(1 - p(answer)) at the tokens of its answer, and no loss elsewhere.
    """
    logs, answers = p.log_p(p.student), p.notes.answers
    answer = total(logs * answers, p.batch.segments)
    unlikely = -jnp.log(-jnp.expm1(jnp.minimum(answer, -1e-6))) * answers
    return jnp.vdot(p.batch.weights, jnp.where(p.notes.values < 0, unlikely, -logs))
