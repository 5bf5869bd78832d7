"""Attention of whole sequences, for prefill and training.

What a fused kernel supports depends on the device and its libraries, so it is used only after it
has agreed with the plain attention on this machine.
"""

import concurrent.futures
import functools
import sys
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Bool, Float

from semicot_jax.model import kernels
from semicot_jax.model.attention import KV, attend, join, visible
from semicot_jax.runtime.mesh import make_mesh
from semicot_jax.runtime.platforms import PLATFORMS, Platform

KERNELS: dict[str, kernels.Kernel] = {"gpu": kernels.flash, "tpu": kernels.splash}

_BLOCKS = 4  # of queries in the plain attention, each of which skips the keys after it
_TOLERANCE = 0.03  # of an array's largest entry; rounding to bfloat16 causes up to 0.01
_WAIT_MILLISECONDS = 1_800_000  # for another host, which may still be loading weights


class Case(NamedTuple):
    """What a kernel is tried for."""

    platform: str
    group: int
    head_size: int
    cap: float | None


def attend_whole(
    queries: Float[Array, "B L N G H"],
    kv: KV,
    mask: Bool[Array, "B L T"],
    cap: float | None,
    mesh: Mesh,
    platform: Platform,
) -> Float[Array, "B L N G H"]:
    """The queries' own keys are the last L, and `mask` hides those after each query."""
    case = Case(platform.name, queries.shape[-2], queries.shape[-1], cap)
    fits = (
        platform.name in KERNELS
        and all(array.dtype == jnp.bfloat16 for array in (queries, *kv))
        and mask.shape[1] % kernels.SMALLEST_BLOCK == mask.shape[2] % platform.page == 0
        and not (cap and platform.name == "gpu")  # JAX's cuDNN call has no soft cap
    )
    if fits and _works_on_all(case, _hosts(mesh)):
        return kernels.run(KERNELS[platform.name], queries, kv, mask, cap, mesh)
    length = mask.shape[1]
    block, parts = max(kernels.SMALLEST_BLOCK, -(-length // _BLOCKS)), []
    for start in range(0, length, block):
        rows, end = slice(start, start + block), mask.shape[2] - length + start + block
        seen = KV(kv.keys[:, :, :end], kv.values[:, :, :end])
        parts.append(join(attend(queries[:, rows], seen, mask[:, rows, :end], cap, platform)))
    return jnp.concatenate(parts, 1)


def _hosts(mesh: Mesh) -> frozenset[int]:
    devices = mesh.devices.flat if isinstance(mesh, Mesh) else ()  # an abstract mesh has none
    return frozenset(device.process_index for device in devices)


@functools.cache
def _works_on_all(case: Case, hosts: frozenset[int]) -> bool:
    """Hosts that share a mesh must compile the same program, so one host's failure counts."""
    if len(hosts) < 2:
        return _works(case)
    # Through the coordinator: a collective begun while tracing could cross those still running.
    from jax._src.distributed import global_state

    store, name = global_state.client, f"fused attention/{case}/{sorted(hosts)}"
    assert store is not None
    store.key_value_set(f"{name}/{jax.process_index()}", str(_works(case)))
    votes = {store.blocking_key_value_get(f"{name}/{host}", _WAIT_MILLISECONDS) for host in hosts}
    return votes == {"True"}


@functools.cache
def _works(case: Case) -> bool:
    if jax.default_backend() != case.platform:  # only lowering, for a device that is not here
        return False
    # The caller is tracing, and a new thread is outside its trace.
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        error = pool.submit(_compare, case).exception()
    if error:
        reason = f"{type(error).__name__}: {error}".splitlines()[0]
        print(f"Using plain attention, as the fused kernel failed here. {reason}", file=sys.stderr)
    return not error


def _compare(case: Case) -> None:
    """Raises unless the kernel gives the plain attention's output and gradients on one device."""
    mesh, cap = make_mesh(devices=jax.local_devices()[:1]), case.cap
    length, size = kernels.LARGEST_BLOCK, case.head_size
    normal = np.random.default_rng(0).normal
    queries, cotangent = normal(0, 2 / size**0.5, (2, 2, length, 2, case.group, size))
    keys, values = normal(0, 1, (2, 2, 2, 2 * length, size))

    @jax.jit
    def both(queries: Array, keys: Array, values: Array, cotangent: Array) -> list[list[Array]]:
        # One sequence follows a long prefix; the other starts with padding and has a window.
        positions = jnp.arange(2 * length) - jnp.array([[0], [length + 9]])
        mask = visible(positions[:, length:], positions, jnp.array([2 * length, 40])[:, None, None])
        results = []
        for attention in (
            lambda q, kv: kernels.run(KERNELS[case.platform], q, kv, mask, cap, mesh),
            lambda q, kv: join(attend(q, kv, mask, cap, PLATFORMS[case.platform])),
        ):
            out, pull = jax.vjp(attention, queries, KV(keys, values))
            results.append(jax.tree.leaves((out, pull(cotangent.astype(out.dtype)))))
        return results

    inputs = (array.astype(jnp.bfloat16) for array in (queries, keys, values, cotangent))
    for pair in zip(*both(*inputs), strict=True):
        found, expected = (np.asarray(array, np.float32) for array in pair)
        error = np.abs(found - expected).max() / np.abs(expected).max()
        if not error < _TOLERANCE:
            raise ArithmeticError(f"It differs from the plain attention by {error:.0%}.")
