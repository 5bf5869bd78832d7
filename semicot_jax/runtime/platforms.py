"""Every choice that differs between CPUs, GPUs and TPUs. None changes a result beyond rounding.

The CPU's values are measured. The others follow from how those devices work.
"""

import dataclasses

import jax


@dataclasses.dataclass(frozen=True)
class Platform:
    name: str
    dtype: str  # what `model.dtype=auto` means
    page: int  # tokens per page of the cache
    prefill_tokens: int  # per replica at once
    most_rows: int  # beyond which a larger batch is no faster
    fewest_rows: int  # below which a step takes as long, since it reads all weights
    patience: float  # batch-steps that ended chains may idle before the host refills their rows
    matrix_side: int  # of square matrices that are multiplied at the full rate
    narrow: int = 0  # pages hold matrices of so many columns, which XLA:CPU need not repack
    scatter: bool = False  # sum pages by scatter: slow on TPUs, and unordered on GPUs
    few_tokens: int = 0  # up to so many, compute W xᵀ: XLA:CPU repacks the right-hand matrix


CPU = Platform("cpu", "float32", 32, 256, 256, 8, 0.125, 2048, 32, True, 64)
GPU = Platform("gpu", "bfloat16", 64, 1024, 768, 64, 0.5, 8192)
TPU = Platform("tpu", "bfloat16", 128, 1024, 512, 64, 0.5, 8192)
PLATFORMS = {platform.name: platform for platform in (CPU, GPU, TPU)}


def current() -> Platform:
    return PLATFORMS.get(jax.default_backend(), GPU)
