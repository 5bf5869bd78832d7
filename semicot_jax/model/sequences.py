"""Attention of whole sequences, for prefill and training.

Queries are processed a block at a time, and each block's mask is built only when it is needed.
Memory therefore grows with the length of a row, and not with its square. Consecutive blocks form a
stripe. Each stripe is compiled separately, so that it skips the keys after its end.

Letters: B batch, L queries, T keys, N KV heads, G query heads per KV head, H head size.
"""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from jaxtyping import Array, Bool, Float, Int

from semicot_jax.model.attention import KV, attend, join, prefix_mask, visible
from semicot_jax.model.kernels import masked
from semicot_jax.runtime.platforms import Platform

COMMON = 2**31 - 1  # the segment of tokens with which all sequences of their row begin
_STRIPES = 4  # the number of stripes that a row's whole blocks are divided into, at most
_FUSED_BLOCK = 1024  # the most queries that a fused kernel takes at once


class Mask(NamedTuple):
    """Describes which keys each token sees: the start of a prefix, and its segment up to itself.

    Attributes:
        positions: Each token's position in its sequence, or -1 for padding.
        segments: Which of the row's packed sequences each token belongs to, or `COMMON`.
        shared: How many tokens of the prefix come before the token's segment.
        window: The layer's attention window, in tokens.
    """

    positions: Int[Array, "B L"]
    segments: Int[Array, "B L"]
    shared: Int[Array, "B L"]
    window: Any

    def rows(self, start: Array | int, size: int, prefix: int, end: int) -> Bool[Array, "B size T"]:
        """Returns the mask of `size` queries from `start`, over the prefix and `end` tokens."""
        positions, segments, shared = (
            jax.lax.dynamic_slice_in_dim(each, start, size, axis=1) for each in self[:3]
        )
        own = visible(positions, self.positions[:, :end], self.window)
        seen = self.segments[:, None, :end]
        own &= (segments[:, :, None] == seen) | (seen == COMMON)
        return jnp.concatenate([prefix_mask(positions, shared, prefix, self.window), own], -1)


def _block_size(length: int, platform: Platform, fused: bool = False) -> int:
    """Returns how many queries of a row of `length` tokens are taken at once."""
    unit, most = (masked.SMALLEST_BLOCK, _FUSED_BLOCK) if fused else (1, platform.query_block)
    return min(most, length, max(masked.SMALLEST_BLOCK, unit * -(-length // (_STRIPES * unit))))


def scores_at_once(length: int, keys: int, platform: Platform) -> int:
    """Returns how many scores per head the plain attention of one row computes at once."""
    return _block_size(length, platform) * keys


def kept_scores(length: int, platform: Platform) -> int:
    """Returns how many scores per head a layer keeps for a row's gradient. Long rows keep none."""
    block = _block_size(length, platform)
    return length * (length + block) // 2 if length <= _STRIPES * block else 0


def attend_in_blocks(
    queries: Float[Array, "B L N G H"],
    kv: KV,
    mask: Mask,
    cap: float | None,
    mesh: Mesh,
    platform: Platform,
    kernel: masked.Kernel | None,
) -> Float[Array, "B L N G H"]:
    """Returns the attention output, computed by `kernel` if one is given and the shapes suit it.

    The queries' own keys are the last L of `kv`. Any keys before those are the prefix.
    """
    length, prefix = queries.shape[1], kv.keys.shape[2] - queries.shape[1]
    if length % masked.SMALLEST_BLOCK or prefix % platform.page:
        kernel = None
    block = _block_size(length, platform, fused=kernel is not None)
    stripe = block * -(-length // (_STRIPES * block))

    def of_stripe(start: int, end: int) -> Array:
        # A loop over blocks sums the keys' gradients in this type.
        dtype = kv.keys.dtype if stripe == block else jnp.float32
        held = jax.tree.map(lambda x: x[:, :, : prefix + end].astype(dtype), kv)

        def of_block(queries: Array, first: Array | int) -> Array:
            seen = jax.tree.map(lambda x: x.astype(kv.keys.dtype), held)
            rows = mask.rows(first, queries.shape[1], prefix, end)
            if kernel:
                return masked.run(kernel, queries, seen, rows, cap, mesh)
            return join(attend(queries, seen, rows, cap, platform)).astype(queries.dtype)

        if stripe == block:
            return of_block(queries[:, start:end], start)
        return _map_blocks(of_block, queries[:, start:end], start, min(block, end - start))

    cuts = sorted({*range(0, length, stripe), length - length % block, length})
    return jnp.concatenate([of_stripe(*pair) for pair in itertools.pairwise(cuts)], 1)


def _map_blocks(
    of_block: Callable[[Array, Array], Array], queries: Array, start: int, block: int
) -> Array:
    """Runs the blocks in a loop. The gradient recomputes each, so that none keeps its scores."""
    blocks = queries.reshape(len(queries), -1, block, *queries.shape[2:]).swapaxes(0, 1)
    firsts = start + block * jnp.arange(len(blocks))
    out = jax.lax.map(jax.checkpoint(lambda pair: of_block(*pair)), (blocks, firsts))
    return out.swapaxes(0, 1).reshape(queries.shape)
