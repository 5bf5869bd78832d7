"""Computes losses over logits a chunk of tokens at a time, so that all logits never exist at once.

In shapes, R is rows, L is tokens, C is the tokens of a chunk, D is width, and V is vocabulary.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int

from semicot_jax.model.decoder import Decoder, Weights
from semicot_jax.runtime.mesh import BATCH, constrain

Chunks = tuple[Array, Array, Array]  # hidden states, targets and their weights
ChunkLoss = Callable[[Weights, Array, Array, Array], Array]

CHUNK = 128  # the number of a row's tokens whose logits exist at once


class Pass(NamedTuple):
    """The result of one forward pass over a microbatch, up to the final norm and the output head.

    It holds no logits, which would take too much memory. `Passes.per_token` and `Passes.log_p`
    compute them a chunk at a time.

    Attributes:
        weights: The weights of the model that ran. Its final norm and head give the logits.
        hidden: The last layer's hidden states, of shape [R L D].
    """

    weights: Weights
    hidden: Float[Array, "R L D"]


def _logits(decoder: Decoder, head: Weights, hidden: Array) -> Array:
    # Without this constraint, FSDP would gather the logits of all replicas instead of the table.
    table = {decoder.head: constrain(head[decoder.head], decoder.mesh, "model")}
    return constrain(decoder.logits(head | table, hidden), decoder.mesh, BATCH, None, "model")


def _head(decoder: Decoder, weights: Weights) -> Weights:
    return {name: weights[name] for name in (decoder.head, "norm")}


def _in_order(array: Array, order: Array) -> Array:
    return jax.vmap(lambda row, order: row[order])(array, order)


def _chunked(tree: Any, wanted: Bool[Array, "R L"]) -> tuple[Any, Array]:
    """Splits each [R L ...] array into chunks [L/C R C ...], and also returns the tokens' order.

    The wanted tokens come first, so that whole chunks of prompt and padding can be skipped.
    """
    order, size = jnp.argsort(~wanted, axis=1, stable=True), math.gcd(wanted.shape[1], CHUNK)

    def chunks(array: Array) -> Array:
        ordered = _in_order(array, order)
        return ordered.reshape(len(array), -1, size, *array.shape[2:]).swapaxes(0, 1)

    return jax.tree.map(chunks, tree), order


def per_token(
    decoder: Decoder,
    function: Callable[..., Float[Array, "R C"]],
    passes: Sequence[Pass],
    wanted: Bool[Array, "R L"],
    arrays: Sequence[Array],
) -> Float[Array, "R L"]:
    """Returns `function(*logits of the passes, *arrays)` at the wanted tokens, and 0 elsewhere."""

    def compute(hidden: Sequence[Array], arrays: Sequence[Array], wanted: Array) -> Array:
        heads = (_head(decoder, each.weights) for each in passes)
        logits = map(functools.partial(_logits, decoder), heads, hidden)
        return jnp.where(wanted, function(*logits, *arrays), 0).astype(jnp.float32)

    @jax.checkpoint
    def of_chunk(chunk: Any) -> Array:
        return jax.lax.cond(chunk[2].any(), compute, lambda *_: jnp.zeros(chunk[2].shape), *chunk)

    chunks, order = _chunked(([each.hidden for each in passes], arrays, wanted), wanted)
    values = jax.lax.map(of_chunk, chunks).swapaxes(0, 1).reshape(wanted.shape)
    return _in_order(values, jnp.argsort(order, axis=1))


def cross_entropy(
    decoder: Decoder,
    forward: Pass,
    targets: Int[Array, "R L"],
    weights: Float[Array, "R L"],
    temperature: float = 1.0,
) -> Float[Array, ""]:
    """Returns Σ weight × -ln p(target), with the logits divided by `temperature`.

    Unlike that of `per_token`, its gradient does not compute the logits a second time.
    """

    def chunk_loss(head: Weights, hidden: Array, targets: Array, scale: Array) -> Array:
        logits = _logits(decoder, head, hidden) / temperature
        return jnp.sum(scale * optax.softmax_cross_entropy_with_integer_labels(logits, targets))

    chunks, _ = _chunked((forward.hidden, targets, weights), weights != 0)
    return _sum_chunks(chunk_loss, _head(decoder, forward.weights), chunks)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _sum_chunks(loss: ChunkLoss, head: Weights, chunks: Chunks) -> Array:
    return jax.lax.map(lambda chunk: loss(head, *chunk), chunks).sum()


def _sum_and_gradients(
    loss: ChunkLoss, traced_head: Weights, traced_chunks: Any
) -> tuple[Array, Any]:
    """Returns the loss and its gradients, as the forward rule of `_sum_chunks`.

    A chunk's gradient is taken while its logits exist, so they are neither kept nor recomputed.
    """
    head, chunks = jax.tree.map(lambda x: x.value, (traced_head, traced_chunks))
    trained = head if any(x.perturbed for x in jax.tree.leaves(traced_head)) else None

    def add(total: Any, chunk: Chunks) -> tuple[Any, Array]:
        def learn() -> tuple[Any, Array]:
            both = jax.value_and_grad(lambda own, *chunk: loss(own or head, *chunk), (0, 1))
            value, (of_head, of_hidden) = both(trained, *chunk)
            return jax.tree.map(jnp.add, total, (value, of_head)), of_hidden

        return jax.lax.cond(chunk[2].any(), learn, lambda: (total, jnp.zeros_like(chunk[0])))

    zeros = jnp.float32(0), jax.tree.map(jnp.zeros_like, trained)
    (value, of_head), of_hidden = jax.lax.scan(add, zeros, chunks)
    return value, (of_head, (of_hidden, None, None))


def _scaled(loss: ChunkLoss, gradients: Any, by: Array) -> Any:
    """Returns the saved gradients times the cotangent, as the backward rule of `_sum_chunks`."""
    return jax.tree.map(lambda x: (by * x).astype(x.dtype), gradients)


_sum_chunks.defvjp(_sum_and_gradients, _scaled, symbolic_zeros=True)
