"""Paged attention for TPUs, in Pallas.

The grid is a list of steps, made at run time, that holds only the pages which some block of
queries sees. Each step takes a few pages with all their heads, while Pallas fetches the next
step's. The running softmax stays in the core's own memory (Dao et al. 2022).

Letters: Q blocks of M queries, P pages of B tokens, N KV heads, H head size, S steps.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jaxtyping import Array, Float, Int

from semicot_jax.model.attention import MASKED
from semicot_jax.model.kernels.blocks import Blocks, Pool, softmax_step

MOST_QUERIES = 256
FEWEST_QUERIES = 32  # several chains share a block, so that its steps are full
QUERY_MULTIPLE = 16  # the rows of a bfloat16 tile

# The bytes of keys and values that a step fetches. With fewer, the step's overhead dominates.
_STEP_BYTES = 2**20
_MOST_PAGES = 8  # the most pages that one step fetches


def attend(
    blocks: Blocks, pool: Pool, cap: float | None, interpret: bool
) -> tuple[Float[Array, "Q N M H"], Float[Array, "Q N M"]]:
    """Returns each query's attention output and the log-sum-exp of its scores."""
    count, heads, rows, size = blocks.queries.shape
    page_bytes = 2 * pool.keys.size // len(pool.keys) * pool.keys.dtype.itemsize
    width = max(1, min(_MOST_PAGES, _STEP_BYTES // page_bytes, len(pool.keys)))
    total, steps = _steps(blocks, pool.table, width)

    def of_block(*shape: int) -> pl.BlockSpec:
        def index(step: Array, block: Any, *_: Any) -> tuple[Any, ...]:
            return block[step], *[0] * len(shape)

        return pl.BlockSpec((None, *shape), index)

    def of_pages(array: Array) -> list[pl.BlockSpec]:
        def index(slot: int, step: Array, _block: Any, _entry: Any, pages: Any, *_: Any) -> Any:
            return pages[step * width + slot], *[0] * (array.ndim - 1)

        shape = (None, *array.shape[1:])
        return [pl.BlockSpec(shape, functools.partial(index, slot)) for slot in range(width)]

    paged = pool.keys, pool.values, pool.positions[:, None]
    column = pltpu.VMEM((heads, rows, 1), jnp.float32)
    out, lse = pl.pallas_call(
        functools.partial(_kernel, cap),
        out_shape=(
            jax.ShapeDtypeStruct(blocks.queries.shape, blocks.queries.dtype),
            jax.ShapeDtypeStruct((count, heads, rows, 1), jnp.float32),
        ),
        grid_spec=pltpu.PrefetchScalarGridSpec(
            num_scalar_prefetch=5,
            grid=(total,),
            in_specs=[of_block(heads, rows, size), of_block(rows, 4), *map(of_pages, paged)],
            out_specs=(of_block(heads, rows, size), of_block(heads, rows, 1)),
            scratch_shapes=(pltpu.VMEM((heads, rows, size), jnp.float32), column, column),
        ),
        compiler_params=pltpu.CompilerParams(dimension_semantics=("arbitrary",)),
        interpret=interpret,
        name="paged_attention",
    )(
        *steps,
        blocks.first,
        blocks.end,
        blocks.queries,
        blocks.spans.mT,
        *([x] * width for x in paged),
    )
    return out, lse[..., 0]


def _steps(
    blocks: Blocks, table: Int[Array, " P"], width: int
) -> tuple[Int[Array, ""], tuple[Int[Array, " S"], Int[Array, " S"], Int[Array, " S*width"]]]:
    """Returns the number of steps in use, and each step's block, first entry and pages."""
    # A block with no pages gets a step too, which writes its output.
    counts = jnp.maximum(1, pl.cdiv(blocks.end - blocks.first, width))
    ends = counts.cumsum()
    steps = jnp.arange(blocks.most_reads // width + len(counts))
    block = jnp.minimum(jnp.searchsorted(ends, steps, "right", method="compare_all"), len(ends) - 1)
    entry = blocks.first[block] + (steps - (ends - counts)[block]) * width
    entries = entry[:, None] + jnp.arange(width)
    # A slot that a step does not need keeps its last page, so that nothing is fetched for it.
    needed = jax.lax.cummax(jnp.where(entries < blocks.end[block, None], steps[:, None], 0))
    pages = jnp.take(table, jnp.take_along_axis(entries, needed, 0), mode="clip")
    return ends[-1], (block, entry, pages.ravel())


def _kernel(cap: float | None, *refs: Any) -> None:
    block, entries, _, first, end, queries, spans, keys, values, positions, *rest = refs
    out, lse, weighted, peaks, masses = rest
    step = pl.program_id(0)
    entry, begin, stop = entries[step], first[block[step]], end[block[step]]

    @pl.when(entry == begin)
    def start() -> None:
        weighted[...], masses[...] = jnp.zeros_like(weighted), jnp.zeros_like(masses)
        peaks[...] = jnp.full_like(peaks, MASKED)

    @pl.when(entry < stop)
    def read_pages() -> None:
        first_entry, end_entry, low, high = (spans[:, part : part + 1] for part in range(4))

        def seen_in(slot: int) -> Array:
            reads = (first_entry <= entry + slot) & (entry + slot < end_entry)
            places = positions[slot][...]
            return (low <= places) & (places < jnp.where(reads, high, 0))

        seen = jnp.concatenate([seen_in(slot) for slot in range(len(keys))], 1)
        for head in range(queries.shape[0]):
            k, v = (jnp.concatenate([page[head] for page in pages]) for pages in (keys, values))
            scores = jnp.einsum("mh,bh->mb", queries[head], k, preferred_element_type=jnp.float32)
            weights, scale, peaks[head], masses[head] = softmax_step(
                scores, seen, peaks[head], masses[head], cap
            )
            added = jnp.dot(weights.astype(v.dtype), v, preferred_element_type=jnp.float32)
            weighted[head] = weighted[head] * scale + added

    @pl.when(entry + len(keys) >= stop)
    def finish() -> None:
        mass = jnp.maximum(masses[...], 1.0)  # it is below 1 only for a query that saw no key
        out[...] = (weighted[...] / mass).astype(out.dtype)
        lse[...] = peaks[...] + jnp.log(mass)
