"""Matrix products, arranged in the way that the platform multiplies fastest.

The optimization barriers keep XLA from folding the transposes back into the products.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from semicot_jax.runtime.platforms import Platform

_barrier = jax.lax.optimization_barrier


def multiply(
    x: Float[Array, "*B I"], matrix: Float[Array, "O I"], platform: Platform, dtype: Any = None
) -> Float[Array, "*B O"]:
    """Returns x Wᵀ, where W is `matrix`.

    With `platform.float32_activations`, a bfloat16 matrix multiplies x rounded to bfloat16.
    """
    flat = x.reshape(-1, x.shape[-1])
    if platform.float32_activations and matrix.dtype == jnp.bfloat16:
        # If x had further axes, XLA:CPU would make a transposed copy of the matrix.
        y = product(flat, matrix, platform, transposed=True, dtype=dtype or x.dtype)
        return y.reshape(*x.shape[:-1], -1)
    matrix = matrix.astype(x.dtype)
    if len(flat) <= platform.few_tokens:
        y = _barrier(jnp.dot(matrix, _barrier(flat.T), preferred_element_type=dtype)).T
        return y.reshape(*x.shape[:-1], -1)
    return product(x, matrix, platform, transposed=True, dtype=dtype)


def product(
    x: Float[Array, "... K"],
    y: Float[Array, "*B K N"],
    platform: Platform,
    transposed: bool = False,
    dtype: Any = None,
) -> Float[Array, "... N"]:
    """Returns x y, or x yᵀ if `transposed`.

    Unlike `einsum`, it never moves the axes of y, so it never copies a KV cache.
    """
    return (_with_own_gradient if platform.copies_transposes else _dot)(x, y, transposed, dtype)


def _dot(x: Array, y: Array, transposed: bool, dtype: Any) -> Array:
    batch = tuple(range(y.ndim - 2))
    axes = ((x.ndim - 1,), (y.ndim - 2 + transposed,)), (batch, batch)
    return jax.lax.dot_general(x.astype(y.dtype), y, axes, preferred_element_type=dtype)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def _with_own_gradient(x: Array, y: Array, transposed: bool, dtype: Any) -> Array:
    return _dot(x, y, transposed, dtype)


def _forward(x: Array, y: Array, transposed: bool, dtype: Any) -> tuple[Array, tuple[Array, Array]]:
    return _dot(x, y, transposed, dtype), (x, y)


def _backward(
    transposed: bool, _: Any, inputs: tuple[Array, Array], out: Array
) -> tuple[Array, Array]:
    x, y = inputs
    out = out.astype(x.dtype)
    pair = [
        jax.lax.collapse(each, y.ndim - 2, -1) for each in ((out, x) if transposed else (x, out))
    ]
    return _dot(out, y, not transposed, x.dtype), _transposed_product(*pair).astype(y.dtype)


def _transposed_product(a: Float[Array, "*B M I"], b: Float[Array, "*B M J"]) -> Array:
    """Returns aᵀ b, and transposes only the narrower of the two, because that makes a copy."""
    if a.shape[-1] > b.shape[-1]:
        return _barrier(_barrier(_transposed_product(b, a)).mT)
    return _barrier(_barrier(a).mT) @ b


_with_own_gradient.defvjp(_forward, _backward)
