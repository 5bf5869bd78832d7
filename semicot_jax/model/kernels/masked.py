"""Fused attention under a mask, for prefill and training: cuDNN's on GPUs, and JAX's on TPUs.

Letters: B batch, L queries, T keys, N KV heads, G query heads per KV head, H head size.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array, Bool, Float

from semicot_jax.model.attention import KV
from semicot_jax.model.kernels import Kernels
from semicot_jax.runtime.mesh import BATCH, num_replicas

# Takes the queries, keys and values, mask and soft cap on one device. Each query must see a key.
Kernel = Callable[[Array, KV, Array, float | None], Array]

SMALLEST_BLOCK, LARGEST_BLOCK = 128, 512
OPAQUE = "opaque_cudnn_attention"


def flash(queries: Array, kv: KV, mask: Array, cap: float | None, interpret: bool) -> Array:
    """Runs cuDNN's flash attention. It has no interpreter, so `interpret` runs XLA's instead."""
    assert not cap
    heads = jax.lax.collapse(queries, 2, 4)
    keys, values = (part.swapaxes(1, 2) for part in kv)
    return jax.nn.dot_product_attention(
        heads,
        keys,
        values,
        mask=mask[:, None],
        scale=1.0,
        implementation="xla" if interpret else "cudnn",
    ).reshape(queries.shape)


def splash(queries: Array, kv: KV, mask: Array, cap: float | None, interpret: bool) -> Array:
    """Runs Pallas' splash attention for TPUs, which skips the blocks that the mask hides."""
    # Pallas is slow to import, and only TPUs need it.
    from jax.experimental.pallas.ops.tpu import splash_attention

    rows, columns = (math.gcd(length, LARGEST_BLOCK) for length in mask.shape[1:])
    blocks = splash_attention.BlockSizes(
        rows, columns, block_q_dkv=rows, block_kv_dkv=columns, block_q_dq=rows, block_kv_dq=columns
    )

    def sequence(heads: Array, kv: KV, mask: Array) -> Array:
        kernel = splash_attention.make_splash_mha_single_device(
            mask[None], block_sizes=blocks, attn_logits_soft_cap=cap or None, interpret=interpret
        )
        # JAX turns this flag into an array, which is traced here, and then branches on it.
        kernel.fwd_mask_info = kernel.fwd_mask_info._replace(is_dynamic_mask=True)
        return jnp.asarray(kernel(heads, *kv))

    heads = jax.lax.collapse(queries, 2, 4).swapaxes(1, 2)
    return jax.vmap(sequence)(heads, kv, mask).swapaxes(1, 2).reshape(queries.shape)


@jax.custom_vjp
def _opaque(queries: Array, kv: KV, bias: Array) -> Array:
    """Stands in for cuDNN's call, which cannot compile without a GPU, with the same arrays."""
    return _opaque_forward(queries, kv, bias)[0]


def _opaque_forward(queries: Array, kv: KV, bias: Array) -> tuple[Array, Any]:
    results = jax.typeof(queries), jax.ShapeDtypeStruct(queries.shape[:-1], jnp.float32)
    out, lse = jax.ffi.ffi_call(f"{OPAQUE}_forward", results)(queries, *kv, bias)
    return out, (queries, *kv, bias, out, lse)


def _opaque_backward(saved: Any, cotangent: Array) -> tuple[Array, KV, None]:
    results = [jax.typeof(array) for array in saved[:3]]
    queries, *kv = jax.ffi.ffi_call(f"{OPAQUE}_backward", results)(*saved, cotangent)
    return queries, KV(*kv), None


_opaque.defvjp(_opaque_forward, _opaque_backward)


def kernel_for(platform: str, kernels: Kernels) -> Kernel:
    """Returns the fused kernel of the platform that has this name."""
    if platform == "gpu" and kernels.compile_only:
        return lambda queries, kv, mask, cap: _opaque(queries, kv, mask.astype(queries.dtype))
    return functools.partial(KERNELS[platform], interpret=kernels.interpret)


KERNELS: dict[str, Callable[..., Array]] = {"gpu": flash, "tpu": splash}


def run(
    kernel: Kernel,
    queries: Float[Array, "B L N G H"],
    kv: KV,
    mask: Bool[Array, "B L T"],
    cap: float | None,
    mesh: Mesh,
) -> Float[Array, "B L N G H"]:
    """Runs `kernel` on each device's sequences and heads."""
    # Kernels may give NaN to a query that sees no key. The plain attention gives it the mean of
    # all values, which is also what a zero query gets that sees every key.
    empty = ~mask.any(-1, keepdims=True)
    queries, mask = jnp.where(empty[..., None, None], 0, queries), mask | empty
    batch = None if len(queries) % num_replicas(mesh) else BATCH
    by_head = PartitionSpec(batch, None, "model")
    return jax.shard_map(
        lambda queries, kv, mask: kernel(queries, kv, mask, cap),
        mesh=mesh,
        in_specs=(by_head, PartitionSpec(batch, "model"), PartitionSpec(batch)),
        out_specs=by_head,
        check_vma=False,  # the kernels do not declare along which axes their results vary
    )(queries, kv, mask)
