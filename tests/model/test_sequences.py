"""Attention of whole sequences. Splash is interpreted, and XLA's attention stands in for cuDNN."""

import functools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from semicot_jax.model import sequences
from semicot_jax.model.attention import KV
from semicot_jax.model.kernels import Kernels, masked
from semicot_jax.model.sequences import Mask, attend_in_blocks
from semicot_jax.runtime.mesh import make_mesh
from semicot_jax.runtime.platforms import CPU, GPU, TPU
from tests import tiny


def example(batch, length, prefix):
    """Returns rows of three uneven segments and padding. Each follows some of the prefix."""
    rng = np.random.default_rng(0)
    queries = rng.normal(size=(batch, length, 2, 3, 8)).astype(np.float32)
    kv = KV(*rng.normal(size=(2, batch, 2, prefix + length, 8)).astype(np.float32))
    places = np.zeros((3, batch, length), np.int32) - np.array([1, 1, 0])[:, None, None]
    for row in range(batch):
        cuts = [0, *np.sort(rng.choice(np.arange(1, length), 3, replace=False))]
        for segment in range(3):
            own, shared = slice(*cuts[segment : segment + 2]), rng.integers(prefix + 1)
            places[0, row, own] = shared + np.arange(own.stop - own.start)
            places[1:, row, own] = [[segment], [shared]]
    return queries, kv, places


def kernel(platform, fused):
    return masked.kernel_for(platform.name, Kernels(interpret=True)) if fused else None


def naive(queries, kv, places, window, cap):
    positions, segments, shared = places
    prefix = np.arange(kv.keys.shape[2] - queries.shape[1])
    keys = np.concatenate([np.tile(prefix, (len(positions), 1)), positions], 1)
    mask = np.concatenate([prefix < shared[..., None], segments[..., None] == segments[:, None]], 2)
    distance = positions[..., None] - keys[:, None]
    mask &= (distance >= 0) & (distance < window)
    scores = jnp.einsum("blngh,bnth->blngt", queries, kv.keys)
    scores = cap * jnp.tanh(scores / cap) if cap else scores
    weights = jax.nn.softmax(scores, where=mask[:, :, None, None])
    return jnp.einsum("blngt,bnth->blngh", weights, kv.values)


def as_in_training(attention, queries, kv, places):
    """Returns the output for real tokens and its gradients, computed under scan and remat."""

    def loss(queries, kv):
        step = jax.checkpoint(lambda *_: (None, attention(queries, kv)))
        out = jnp.where(
            places[0][..., None, None, None] >= 0, jax.lax.scan(step, None, length=1)[1], 0
        )
        return jnp.sin(out).sum(), out

    return jax.tree.leaves(jax.jit(jax.grad(loss, (0, 1), has_aux=True))(queries, kv))


@pytest.mark.parametrize(
    ("platform", "fused", "length", "prefix", "window", "cap", "devices"),
    [
        (CPU, False, 300, 5, 40, 2.0, 1),
        pytest.param(GPU, False, 1100, 0, 2000, None, 8, marks=pytest.mark.slow),
        (GPU, True, 640, 64, 200, None, 8),
        (TPU, True, 256, 128, 70, 2.0, 8),
        pytest.param(TPU, True, 1024, 0, 2000, None, 1, marks=pytest.mark.slow),
    ],
)
def test_blocks_equal_naive_attention(
    platform, fused, length, prefix, window, cap, devices, monkeypatch
):
    monkeypatch.setattr(sequences, "_FUSED_BLOCK", 128)  # so that short rows need several
    mesh = make_mesh(min(devices, 2), min(devices, 2), jax.devices()[:devices])
    queries, kv, places = example(max(1, devices // 2), length, prefix)
    options = {"cap": cap, "mesh": mesh, "platform": platform, "kernel": kernel(platform, fused)}
    ours = functools.partial(attend_in_blocks, mask=Mask(*places, window), **options)
    assert ("shard_map" in str(jax.make_jaxpr(ours)(queries, kv))) == fused
    reference = functools.partial(naive, places=places, window=window, cap=cap)
    found, expected = (as_in_training(each, queries, kv, places) for each in (ours, reference))
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-3, atol=2e-4, equal_nan=False)


@pytest.mark.parametrize(("platform", "fused"), [(CPU, False), (GPU, True), (TPU, True)])
def test_no_array_grows_with_the_square_of_the_length(platform, fused):
    def largest(length):
        def loss(queries, kv, places):
            mask, mesh = Mask(*places, window=length), tiny.one_device()
            return attend_in_blocks(
                queries, kv, mask, None, mesh, platform, kernel(platform, fused)
            ).sum()

        text = str(jax.make_jaxpr(jax.grad(loss, (0, 1)))(*example(1, length, 0)))
        shapes = set(re.findall(r":\w+\[([\d,]+)\]", text))
        return max(np.prod([int(size) for size in shape.split(",")]) for shape in shapes)

    assert largest(16384) == 2 * largest(8192)
