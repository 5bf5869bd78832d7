"""Losses of one microbatch. Letters: R rows, L tokens, D width."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from semicot_jax.model.decoder import Decoder, Weights
from semicot_jax.runtime.mesh import BATCH, constrain
from semicot_jax.training.batches import Microbatches

Forward = Callable[[Microbatches], Float[Array, "R L D"]]  # to the student's hidden states
Loss = Callable[[Decoder, Weights, Forward, Microbatches], Float[Array, ""]]

CHUNK = 128  # tokens of a row whose logits exist at once


def cross_entropy(
    decoder: Decoder, weights: Weights, forward: Forward, batch: Microbatches
) -> Float[Array, ""]:
    """Σ weight × -ln p(target), in chunks that are recomputed for the gradient."""
    size = math.gcd(batch.tokens.shape[1], CHUNK)
    # Learned tokens first, so that chunks of prompt and padding are skipped whole.
    order = jnp.argsort(batch.weights == 0, axis=1, stable=True)

    def chunks(array: Array) -> Array:
        array = jax.vmap(lambda row, order: row[order])(array, order)
        return array.reshape(len(array), -1, size, *array.shape[2:]).swapaxes(0, 1)

    def chunk_loss(hidden: Array, targets: Array, scale: Array) -> Array:
        # Left alone, FSDP would gather the logits of all replicas instead of the table.
        table = {decoder.head: constrain(weights[decoder.head], decoder.mesh, "model")}
        logits = constrain(
            decoder.logits(weights | table, hidden), decoder.mesh, BATCH, None, "model"
        )
        return jnp.sum(scale * optax.softmax_cross_entropy_with_integer_labels(logits, targets))

    @jax.checkpoint
    def unless_empty(chunk: tuple[Array, Array, Array]) -> Array:
        return jax.lax.cond(chunk[2].any(), chunk_loss, lambda *_: jnp.float32(0), *chunk)

    parts = chunks(forward(batch)), chunks(batch.targets), chunks(batch.weights)
    return jax.lax.map(unless_empty, parts).sum()
