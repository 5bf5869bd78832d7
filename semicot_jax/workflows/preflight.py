"""A short check of the slice at hand: collectives, shared storage and sharded logits."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from etils import epath
from jax.sharding import Mesh

from semicot_jax.data.workdir import check_shared
from semicot_jax.model.architecture import from_config
from semicot_jax.model.decoder import Decoder, Weights, stack_layers
from semicot_jax.model.sharding import weight_shardings
from semicot_jax.model.source import read_config
from semicot_jax.runtime import hosts
from semicot_jax.runtime.mesh import AXES, BATCH, constrain, make_mesh, num_replicas, put
from semicot_jax.settings import Settings

_TOLERANCE = 1e-3


def run(settings: Settings, workdir: epath.Path) -> dict[str, Any]:
    mesh = make_mesh(settings.mesh.model, settings.mesh.fsdp)
    check_shared(workdir)
    checks = {
        "collectives": check_collectives(mesh),
        "storage": f"every host reads what the others write in {workdir}",
        "sharded logits": check_logits(settings, mesh),
    }
    return {"preflight": checks}


def check_collectives(mesh: Mesh) -> str:
    numbers = np.arange(mesh.size, dtype=np.int32)
    combine = jax.jit(lambda x: constrain((x.sum(), x[::-1]), mesh))
    total, reverse = map(np.asarray, combine(put(numbers, mesh, AXES)))
    passed = total == numbers.sum() and np.array_equal(reverse, numbers[::-1])
    hosts.require(passed, "A sum over all devices came out wrong. Ask for another slice.")
    return (
        f"{mesh.size} {jax.devices()[0].device_kind} devices on {jax.process_count()} hosts agree"
    )


@functools.partial(jax.jit, static_argnums=0)
def _logits(decoder: Decoder, tokens: jax.Array) -> jax.Array:
    weights: Weights = stack_layers(decoder.init(jax.random.key(0)))
    shardings = weight_shardings(weights, decoder.mesh, fsdp=True)
    weights = jax.lax.with_sharding_constraint(weights, shardings)
    positions = jnp.broadcast_to(jnp.arange(tokens.shape[1]), tokens.shape)
    hidden = decoder.run_packed(weights, decoder.embed(weights, tokens), positions, 0 * positions)
    return constrain(decoder.logits(weights, hidden), decoder.mesh)


def check_logits(settings: Settings, mesh: Mesh) -> str:
    """Two narrow random layers with the model's heads, on the mesh and on one device."""
    arch = from_config(read_config(settings.model.name, settings.model.revision).to_dict())
    arch = dataclasses.replace(
        arch,
        vocab_size=1024,
        width=256,
        mlp_width=512,
        windows=arch.windows[:2],
        rope_frequencies=arch.rope_frequencies[:2],
    )
    tokens = np.random.default_rng(0).integers(0, 1024, (num_replicas(mesh), 16), np.int32)
    with jax.default_matmul_precision("highest"):
        sharded, alone = (
            np.asarray(_logits(Decoder(arch, where, "float32"), put(tokens, where, BATCH)))
            for where in (mesh, make_mesh(devices=jax.local_devices()[:1]))
        )
    error = float(np.abs(sharded - alone).max())
    hosts.require(
        error < _TOLERANCE, f"The sharded logits differ from one device's by {error:.2g}."
    )
    return f"within {error:.1e} of one device's"
