"""The kernels as far as a CPU can tell: splash is interpreted, and XLA stands in for cuDNN."""

import dataclasses
import functools
import os
import socket
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AbstractMesh, AxisType, NamedSharding, PartitionSpec

from semicot_jax.model import fused, kernels
from semicot_jax.model.attention import KV, attend, join
from semicot_jax.runtime.mesh import AXES, BATCH, make_mesh
from semicot_jax.runtime.platforms import CPU, GPU, TPU

SPLASH = functools.partial(kernels.splash, interpret=True)
FLASH = functools.partial(kernels.flash, implementation="xla")
HERE = dataclasses.replace(TPU, name="cpu")


@pytest.fixture(autouse=True)
def forget_trials():
    fused._works.cache_clear()
    fused._works_on_all.cache_clear()


def example(batch=2, length=128, keys=128, dtype=np.float32, size=8):
    """Packed segments of uneven lengths, then padding that sees nothing."""
    rng = np.random.default_rng(0)
    queries = rng.normal(size=(batch, length, 2, 3, size)).astype(dtype)
    kv = KV(*rng.normal(size=(2, batch, 2, keys, size)).astype(dtype))
    slots = np.arange(keys)
    segments = (slots[:, None] >= rng.integers(1, keys, (batch, 1, 2))).sum(-1)
    mask = (segments[:, :, None] == segments[:, None]) & (slots[:, None] >= slots)
    mask[0, -130:] = mask[:, -5:] = False
    mask[0, -100:-50, :20] = True
    return queries, kv, mask[:, -length:]


def plain(queries, kv, mask, cap=None):
    return join(attend(queries, kv, mask, cap, TPU))


def as_in_training(attention):
    """The output and its gradients, under scan and remat."""

    def loss(queries, kv, mask):
        step = jax.checkpoint(lambda _, mask: (None, attention(queries, kv, mask)))
        out = jax.lax.scan(step, None, mask[None])[1]
        return jnp.sin(out).sum(), out

    return jax.jit(jax.grad(loss, (0, 1), has_aux=True))


def whole(platform, cap=None, mesh=None):
    return functools.partial(
        fused.attend_whole, cap=cap, mesh=mesh or make_mesh(2), platform=platform
    )


@pytest.mark.parametrize(
    ("kernel", "batch", "length", "keys", "cap", "devices"),
    [
        pytest.param(SPLASH, 2, 384, 384, None, 1, marks=pytest.mark.slow),
        (SPLASH, 8, 256, 384, 2.0, 8),
        (FLASH, 8, 128, 192, None, 8),
        (FLASH, 1, 128, 128, None, 8),
    ],
)
def test_a_kernel_equals_the_plain_attention(kernel, batch, length, keys, cap, devices):
    mesh = make_mesh(min(devices, 2), min(devices, 2), jax.devices()[:devices])
    inputs = example(batch, length, keys)
    found = as_in_training(functools.partial(kernels.run, kernel, cap=cap, mesh=mesh))(*inputs)
    expected = as_in_training(functools.partial(plain, cap=cap))(*inputs)
    for one, other in zip(*map(jax.tree.leaves, (found, expected)), strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-4, atol=1e-4, equal_nan=False)


@pytest.mark.parametrize(("size", "keys", "cap"), [(64, 1024, None), (256, 1152, 50.0)])
def test_splash_lowers_for_a_tpu_pod(size, keys, cap, monkeypatch):
    monkeypatch.setattr(fused, "_works", lambda case: True)
    mesh = AbstractMesh((2, 4, 2), AXES, (AxisType.Auto,) * 3)
    sharding = NamedSharding(mesh, PartitionSpec(BATCH))
    inputs = jax.tree.map(
        lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding),
        example(16, 512, keys, jnp.bfloat16, size),
    )
    with jax.default_matmul_precision("default"):
        traced = as_in_training(whole(TPU, cap, mesh)).trace(*inputs)
        text = traced.lower(lowering_platforms=("tpu",)).as_text()
    assert "mhlo.num_partitions = 16" in text
    assert all(f"splash_mha_{phase}" in text for phase in ("fwd", "dq", "dkv"))


def is_fused(attention, inputs):
    return "shard_map" in str(jax.make_jaxpr(attention)(*inputs))


@pytest.mark.parametrize("kernel", [FLASH, pytest.param(SPLASH, marks=pytest.mark.slow)])
def test_a_kernel_that_passes_its_trial_is_used(kernel, monkeypatch, capsys):
    monkeypatch.setitem(fused.KERNELS, "cpu", kernel)
    assert is_fused(as_in_training(whole(HERE)), example(dtype=jnp.bfloat16))
    assert not capsys.readouterr().err


def raises(queries, kv, mask, cap):
    raise RuntimeError("cuDNN is not detected.\nA long trace.")


def ignores_the_mask(queries, kv, mask, cap):
    return plain(queries, kv, mask | True)


def has_a_wrong_gradient(queries, kv, mask, cap):
    return plain(queries, kv._replace(keys=jax.lax.stop_gradient(kv.keys)), mask)


def gives_nan(queries, kv, mask, cap):
    return queries * jnp.nan


@pytest.mark.parametrize("kernel", [raises, ignores_the_mask, has_a_wrong_gradient, gives_nan])
def test_a_kernel_that_fails_its_trial_is_not_used(kernel, monkeypatch, capsys):
    monkeypatch.setitem(fused.KERNELS, "cpu", kernel)
    for length in (128, 256):
        queries, kv, mask = example(2, length, length, jnp.bfloat16)
        assert not is_fused(whole(HERE), (queries[:, :, :, :1], kv, mask))
    (line,) = capsys.readouterr().err.splitlines()
    assert ("cuDNN is not detected" if kernel is raises else "differs") in line


@pytest.mark.parametrize(
    ("platform", "length", "keys", "dtype", "cap", "expected"),
    [
        (TPU, 128, 256, jnp.bfloat16, 50.0, True),
        (TPU, 128, 192, jnp.bfloat16, None, False),
        (TPU, 64, 128, jnp.bfloat16, None, False),
        (TPU, 128, 128, np.float32, None, False),
        (GPU, 128, 192, jnp.bfloat16, None, True),
        (GPU, 128, 128, jnp.bfloat16, 50.0, False),
        (CPU, 128, 128, jnp.bfloat16, None, False),
    ],
)
def test_what_a_kernel_is_used_for(platform, length, keys, dtype, cap, expected, monkeypatch):
    monkeypatch.setattr(fused, "_works", lambda case: True)
    monkeypatch.setitem(fused.KERNELS, "gpu", FLASH)
    assert is_fused(whole(platform, cap), example(2, length, keys, dtype)) == expected


def test_no_kernel_is_tried_without_its_device(capsys):
    assert not is_fused(whole(GPU, mesh=AbstractMesh((2, 1, 2), AXES)), example(dtype=jnp.bfloat16))
    assert not capsys.readouterr().err


HOST = """
import jax
from semicot_jax.runtime import hosts
hosts.join()
from tests.model.test_fused import *
inputs = example(dtype=jnp.bfloat16)
fused.KERNELS["cpu"] = FLASH
assert is_fused(whole(HERE), inputs)
fused.KERNELS["cpu"] = raises if jax.process_index() else FLASH
inputs = example(dtype=jnp.bfloat16, size=16)
assert not is_fused(whole(HERE), inputs)
assert is_fused(whole(HERE, mesh=hosts.sampling_mesh(1)), inputs) == hosts.is_leader()
"""


@pytest.mark.slow
def test_hosts_that_share_a_mesh_choose_alike(request):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    shared = {**os.environ, "SEMICOT_COORDINATOR": address, "SEMICOT_NUM_PROCESSES": "2"}
    processes = [
        subprocess.Popen(
            [sys.executable, "-c", HOST],
            cwd=request.config.rootpath,
            env={**shared, "SEMICOT_PROCESS_ID": host, "JAX_NUM_CPU_DEVICES": "1"},
        )
        for host in "01"
    ]
    try:
        assert [process.wait(120) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
