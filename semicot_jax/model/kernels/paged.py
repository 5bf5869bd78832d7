"""Paged attention on one device, for one new token per row.

JAX's own paged kernels return no log-sum-exp, which is needed to join the levels of the KV cache.
cuDNN's has no soft cap, and cannot skip empty slots within a page. So `paged_gpu` and `paged_tpu`
have kernels of their own.

Letters: R rows, N KV heads, G query heads per KV head, H head size.
"""

import importlib

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from semicot_jax.model.attention import Partial
from semicot_jax.model.kernels.blocks import Blocks, Pool


def attend(
    queries: Float[Array, "R N G H"],
    spans: Int[Array, "R 4"],
    pool: Pool,
    readers: int,
    cap: float | None,
    platform: str,
    interpret: bool,
) -> Partial:
    """Attends to the keys that each row's span names, as `Blocks.spans` describes.

    At most `readers` rows read one page. Those rows are consecutive, and share a block where they
    fit one, so that the page is fetched once for all of them.
    """
    # Pallas is slow to import, and a CPU does not need it.
    kernel = importlib.import_module(f"semicot_jax.model.kernels.paged_{platform}")
    rows, heads, group, _ = queries.shape
    width = max(1, kernel.FEWEST_QUERIES // group, min(readers, kernel.MOST_QUERIES // group))
    count = -(-rows // width)

    def in_blocks(x: Float[Array, "R X G ..."]) -> Float[Array, "Q X M ..."]:
        x = _padded(x, 0, width).reshape(count, width, *x.shape[1:]).swapaxes(1, 2)
        return _padded(x.reshape(*x.shape[:2], -1, *x.shape[4:]), 2, kernel.QUERY_MULTIPLE)

    def in_rows(x: Float[Array, "Q N M ..."]) -> Float[Array, "R N G ..."]:
        x = x[:, :, : width * group].reshape(count, heads, width, group, *x.shape[3:])
        return x.swapaxes(1, 2).reshape(-1, heads, group, *x.shape[4:])[:rows]

    per_query = in_blocks(jnp.broadcast_to(spans[..., None], (rows, 4, group)))
    first, end, low, high = jnp.unstack(per_query, axis=1)
    reads = (first < end) & (low < high)
    end = end.max(1, where=reads, initial=0)
    blocks = Blocks(
        queries=in_blocks(queries),
        spans=per_query,
        first=jnp.minimum(end, first.min(1, where=reads, initial=len(pool.table))),
        end=end,
        most_reads=len(pool.table) * min(count, 1 + -(-(readers - 1) // width)),
    )
    out, lse = map(in_rows, kernel.attend(blocks, pool, cap, interpret))
    return Partial(weighted=out, peak=lse, mass=jnp.ones_like(lse))


def _padded(x: Array, axis: int, multiple: int) -> Array:
    return jnp.pad(x, [(0, -size % multiple * (at == axis)) for at, size in enumerate(x.shape)])
