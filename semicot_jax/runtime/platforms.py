"""`Platform`, which holds every choice that differs between CPUs, GPUs and TPUs.

No choice changes a result beyond rounding. The CPU's values are measured, and the others follow
from how those devices work.
"""

import contextlib
import dataclasses
from typing import Any

import jax
from jax.sharding import Mesh

from semicot_jax import settings


@dataclasses.dataclass(frozen=True)
class Platform:
    """The sizes and array layouts that suit one kind of device.

    Attributes:
        name: "cpu", "gpu" or "tpu".
        dtype: The type that `model.dtype=auto` selects.
        page: The number of tokens in a page of the KV cache.
        prefill_tokens: The number of tokens that a replica prefills at once.
        most_rows: The batch size beyond which a larger batch has no more throughput.
        fewest_rows: The batch size below which a step is no faster, since it reads all weights.
        compile_steps: How many decode steps must remain for a smaller batch to be worth compiling.
        patience: How long rows whose chains have ended may idle before the host refills them. Their
            idle steps are summed, and divided by the number of rows in the batch.
        matrix_side: The side of square matrices that are multiplied at the device's full rate.
        narrow: If not 0, pages hold matrices of this many columns, which XLA:CPU need not repack.
        scatter: Whether a row's pages are summed by a scatter. On GPUs, its order would vary.
        few_tokens: Up to this many tokens, a linear layer computes W xᵀ instead of x Wᵀ, because
            XLA:CPU repacks the right-hand matrix.
        fuses_softmax: Whether XLA runs a whole softmax as one kernel, but not its separate parts.
        joint_sums: Whether XLA runs two sums over one array faster than a matrix product of them.
        query_block: The number of queries that the plain attention of a sequence takes at once.
        search_bits: How many bits of the top-k or top-p cutoff each pass over the logits finds.
        copies_transposes: Whether a transpose is a copy, so that a product's gradient should
            transpose its narrower factor.
        smallest_tile: The fewest rows that one expert of a mixture multiplies at once.
        slow_loops: Whether a turn of a loop costs more than a small product, so that the experts'
            first rows should be multiplied all together.
        float32_activations: Whether `model.dtype=bfloat16` applies only to the weights and their
            products. XLA:CPU converts a whole bfloat16 array to float32 for any other operation.
    """

    name: str
    dtype: str
    page: int
    prefill_tokens: int
    most_rows: int
    fewest_rows: int
    compile_steps: int
    patience: float
    matrix_side: int
    narrow: int = 0
    scatter: bool = False
    few_tokens: int = 0
    fuses_softmax: bool = False
    joint_sums: bool = True
    query_block: int = 256
    search_bits: int = 3
    copies_transposes: bool = False
    smallest_tile: int = 8
    slow_loops: bool = True
    float32_activations: bool = False


CPU = Platform(
    name="cpu",
    dtype="float32",
    page=32,
    prefill_tokens=256,
    most_rows=256,
    fewest_rows=12,
    compile_steps=32,
    patience=0.125,
    matrix_side=2048,
    narrow=32,
    scatter=True,
    few_tokens=64,
    joint_sums=False,
    query_block=512,
    search_bits=1,
    copies_transposes=True,
    slow_loops=False,
    float32_activations=True,
)
GPU = Platform(
    name="gpu",
    dtype="bfloat16",
    page=64,
    prefill_tokens=1024,
    most_rows=768,
    fewest_rows=64,
    compile_steps=2048,
    patience=0.5,
    matrix_side=8192,
    fuses_softmax=True,
)
TPU = dataclasses.replace(
    GPU, name="tpu", page=128, most_rows=512, fuses_softmax=False, smallest_tile=16
)
PLATFORMS = {platform.name: platform for platform in (CPU, GPU, TPU)}


def of(mesh: Mesh) -> Platform:
    """Returns the platform of a mesh's devices, which need not be JAX's default backend."""
    return PLATFORMS.get(mesh.devices.flat[0].platform, GPU)


def current() -> Platform:
    """Returns the platform of JAX's default backend."""
    return PLATFORMS.get(jax.default_backend(), GPU)


def compute_dtype(model: settings.Model, platform: Platform | None = None) -> str:
    """Returns `model.dtype`, with `auto` resolved for `platform` or else for the current one."""
    return (platform or current()).dtype if model.dtype == "auto" else model.dtype


def matmul_precision(model: settings.Model) -> contextlib.AbstractContextManager[Any]:
    """Returns a context that gives matrix products full precision if `model.dtype` is float32.

    By default, accelerators multiply float32 matrices in fewer bits.
    """
    exact = model.dtype == "float32"
    return jax.default_matmul_precision("highest") if exact else contextlib.nullcontext()
