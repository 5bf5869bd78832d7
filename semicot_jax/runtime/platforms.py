"""Every choice that differs between CPUs, GPUs and TPUs. None changes a result beyond rounding.

The CPU's values are measured. The others follow from how those devices work.
"""

import contextlib
import dataclasses
from typing import Any

import jax
from jax.sharding import Mesh

from semicot_jax import settings


@dataclasses.dataclass(frozen=True)
class Platform:
    name: str
    dtype: str  # what `model.dtype=auto` means
    page: int  # tokens per page of the cache
    prefill_tokens: int  # per replica at once
    most_rows: int  # beyond which a larger batch is no faster
    fewest_rows: int  # below which a step takes as long, since it reads all weights
    compile_steps: int  # the decode steps that make a smaller batch worth compiling
    patience: float  # batch-steps that ended chains may idle before the host refills their rows
    matrix_side: int  # of square matrices that are multiplied at the full rate
    narrow: int = 0  # pages hold matrices of so many columns, which XLA:CPU need not repack
    scatter: bool = False  # sum a row's pages by scatter, whose order varies on GPUs
    few_tokens: int = 0  # up to so many, compute W xᵀ: XLA:CPU repacks the right-hand matrix
    fuses_softmax: bool = False  # XLA runs a whole softmax as one kernel, but not its parts
    query_block: int = 256  # queries that the plain attention of a sequence takes at once
    search_bits: int = 3  # of the top-k or top-p cutoff, found in each pass over the logits
    copies_transposes: bool = False  # so a gradient should transpose its narrower factor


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
    query_block=512,
    search_bits=1,
    copies_transposes=True,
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
TPU = dataclasses.replace(GPU, name="tpu", page=128, most_rows=512, fuses_softmax=False)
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
    """Makes `model.dtype=float32` exact. By default, accelerators multiply it in fewer bits."""
    exact = model.dtype == "float32"
    return jax.default_matmul_precision("highest") if exact else contextlib.nullcontext()
