"""Attention of whole sequences, for prefill and training."""

from jax.sharding import Mesh
from jaxtyping import Array, Bool, Float

from semicot_jax.model.attention import KV, attend, join
from semicot_jax.runtime.platforms import Platform


def attend_whole(
    queries: Float[Array, "B L N G H"],
    kv: KV,
    mask: Bool[Array, "B L T"],
    cap: float | None,
    mesh: Mesh,
    platform: Platform,
) -> Float[Array, "B L N G H"]:
    return join(attend(queries, kv, mask, cap))
