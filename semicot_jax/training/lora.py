"""LoRA (Hu et al. 2021) on every matrix of the stacked layers.

A matrix W becomes W + B A, which corresponds to a LoRA alpha that equals the rank.
"""

import jax
import jax.numpy as jnp
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Array

from semicot_jax.model.decoder import Weights


def init(base: Weights, rank: int, key: Array) -> Weights:
    """Returns new float32 adapters. Each B is zero, so they do not change the model yet."""
    adapters = {}
    for index, (path, matrix) in enumerate(sorted(flatten_dict(base["layers"]).items())):
        if matrix.ndim == 3:
            layers, outputs, inputs = matrix.shape
            down = jax.random.normal(jax.random.fold_in(key, index), (layers, rank, inputs))
            adapters[*path[:-1], "lora_a"] = down * inputs**-0.5
            adapters[*path[:-1], "lora_b"] = jnp.zeros((layers, outputs, rank))
    return {"layers": unflatten_dict(adapters)}


def attach(base: Weights, trained: Weights) -> Weights:
    """Returns the frozen and the trained weights as one tree. Without LoRA, `base` is empty."""
    return unflatten_dict(flatten_dict(base) | flatten_dict(trained))


def merge(weights: Weights) -> Weights:
    """Returns the weights with any adapters added into their matrices."""
    flat = flatten_dict(weights)
    for *module, name in list(flat):
        if name == "lora_a":
            down, up = flat.pop((*module, "lora_a")), flat.pop((*module, "lora_b"))
            flat[*module, "weight"] += jnp.matmul(up, down, precision="highest")
    return unflatten_dict(flat)
