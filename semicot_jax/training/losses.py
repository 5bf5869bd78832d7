"""Losses of one microbatch. Letters: R rows, L tokens, D width."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from semicot_jax.model.decoder import Decoder, Weights
from semicot_jax.runtime.mesh import BATCH, constrain
from semicot_jax.training.batches import Microbatches

Forward = Callable[[Microbatches], Float[Array, "R L D"]]  # to the student's hidden states
Loss = Callable[[Decoder, Weights, Forward, Microbatches], Float[Array, ""]]
Chunks = tuple[Array, Array, Array]  # hidden states, targets and their weights
ChunkLoss = Callable[[Weights, Array, Array, Array], Array]

CHUNK = 128  # tokens of a row whose logits exist at once


def cross_entropy(
    decoder: Decoder, weights: Weights, forward: Forward, batch: Microbatches
) -> Float[Array, ""]:
    """Σ weight × -ln p(target)."""

    def chunk_loss(head: Weights, hidden: Array, targets: Array, scale: Array) -> Array:
        # Left alone, FSDP would gather the logits of all replicas instead of the table.
        table = {decoder.head: constrain(head[decoder.head], decoder.mesh, "model")}
        logits = constrain(decoder.logits(head | table, hidden), decoder.mesh, BATCH, None, "model")
        return jnp.sum(scale * optax.softmax_cross_entropy_with_integer_labels(logits, targets))

    size = math.gcd(batch.tokens.shape[1], CHUNK)
    # Learned tokens first, so that chunks of prompt and padding are skipped whole.
    order = jnp.argsort(batch.weights == 0, axis=1, stable=True)

    def chunks(array: Array) -> Array:
        array = jax.vmap(lambda row, order: row[order])(array, order)
        return array.reshape(len(array), -1, size, *array.shape[2:]).swapaxes(0, 1)

    head = {name: weights[name] for name in (decoder.head, "norm")}
    parts = chunks(forward(batch)), chunks(batch.targets), chunks(batch.weights)
    return _sum_chunks(chunk_loss, head, parts)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _sum_chunks(loss: ChunkLoss, head: Weights, chunks: Chunks) -> Array:
    return jax.lax.map(lambda chunk: loss(head, *chunk), chunks).sum()


def _sum_and_gradients(
    loss: ChunkLoss, traced_head: Weights, traced_chunks: Any
) -> tuple[Array, Any]:
    """Takes each chunk's gradient while its logits exist: they are neither kept nor recomputed."""
    head, chunks = jax.tree.map(lambda x: x.value, (traced_head, traced_chunks))
    trained = head if any(x.perturbed for x in jax.tree.leaves(traced_head)) else None

    def add(total: Any, chunk: Chunks) -> tuple[Any, Array]:
        def learn() -> tuple[Any, Array]:
            both = jax.value_and_grad(lambda own, *chunk: loss(own or head, *chunk), (0, 1))
            value, (of_head, of_hidden) = both(trained, *chunk)
            return jax.tree.map(jnp.add, total, (value, of_head)), of_hidden

        return jax.lax.cond(chunk[2].any(), learn, lambda: (total, jnp.zeros_like(chunk[0])))

    nothing = jnp.float32(0), jax.tree.map(jnp.zeros_like, trained)
    (value, of_head), of_hidden = jax.lax.scan(add, nothing, chunks)
    return value, (of_head, (of_hidden, None, None))


def _scaled(loss: ChunkLoss, gradients: Any, by: Array) -> Any:
    return jax.tree.map(lambda x: (by * x).astype(x.dtype), gradients)


_sum_chunks.defvjp(_sum_and_gradients, _scaled, symbolic_zeros=True)
