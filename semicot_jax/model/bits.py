"""Views bfloat16 weights as integers while they are sliced or gathered.

XLA:CPU has no such operations in bfloat16. To take one layer out of a stack, or one row out of the
embeddings, it would first convert the whole array to float32. Integers have no gradient, so this
is only for frozen weights. Trained ones are always in float32, and pass through unchanged.
"""

from typing import Any

import jax
import jax.numpy as jnp


def as_bits(tree: Any) -> Any:
    """Returns the tree with each bfloat16 array viewed as uint16."""
    return jax.tree.map(lambda x: x.view(jnp.uint16) if x.dtype == jnp.bfloat16 else x, tree)


def from_bits(tree: Any) -> Any:
    """Undoes `as_bits`."""
    return jax.tree.map(lambda x: x.view(jnp.bfloat16) if x.dtype == jnp.uint16 else x, tree)


def all_but_weights(primitive: Any, *_: Any, **__: Any) -> bool:
    """A policy for `jax.checkpoint` that keeps everything except arrays that only changed type.

    The gradient would otherwise keep a second copy of every layer's weights.
    """
    return primitive not in (jax.lax.bitcast_convert_type_p, jax.lax.convert_element_type_p)
