"""Builds the device mesh, and moves host arrays onto it."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental import mesh_utils
from jax.sharding import AbstractMesh, AxisType, Mesh, NamedSharding, PartitionSpec

from semicot_jax.errors import UserError

AXES = ("data", "fsdp", "model")
BATCH = ("data", "fsdp")  # both split a batch; fsdp also splits the weights of a training student


def mesh_shape(devices: int, model: int, fsdp: int) -> tuple[int, int, int]:
    """Returns the sizes of the mesh's axes. The data axis takes the devices that are left."""
    if devices % (model * fsdp):
        named = f"mesh.model={model}" + (f" times mesh.fsdp={fsdp}" if fsdp > 1 else "")
        raise UserError(f"{named} does not divide the {devices} devices. Choose a divisor.")
    return devices // (model * fsdp), fsdp, model


def make_mesh(model: int = 1, fsdp: int = 1, devices: Sequence[Any] | None = None) -> Mesh:
    """Returns a data × fsdp × model mesh of `devices`, which are all devices by default."""
    devices = sorted(devices or jax.devices(), key=lambda device: (device.process_index, device.id))
    shape = mesh_shape(len(devices), model, fsdp)
    if len({device.process_index for device in devices}) > 1:
        # In host order, a model axis that fits one host never leaves it.
        return Mesh(np.reshape(devices, shape), AXES)
    return Mesh(mesh_utils.create_device_mesh(shape, devices, allow_split_physical_axes=True), AXES)


def abstract_mesh(devices: int, model: int, fsdp: int) -> Any:
    """Returns a mesh that needs no real devices, for planning and for lowering programs."""
    return AbstractMesh(mesh_shape(devices, model, fsdp), AXES, (AxisType.Auto,) * len(AXES))


def num_replicas(mesh: Mesh) -> int:
    """Returns the number of parts into which the mesh splits a batch."""
    return mesh.shape["data"] * mesh.shape["fsdp"]


def put(tree: Any, mesh: Mesh, *spec: Any) -> Any:
    """Shards a tree of host arrays by `spec`. Every host of the mesh must pass the same arrays."""
    sharding = NamedSharding(mesh, PartitionSpec(*spec))

    def one(leaf: Any) -> jax.Array:
        array = np.asarray(leaf)
        return jax.make_array_from_callback(array.shape, sharding, lambda index: array[index])

    return jax.tree.map(one, tree)


def constrain(tree: Any, mesh: Mesh, *spec: Any) -> Any:
    """Constrains a tree of arrays to the partition spec `spec`. With none, they are replicated."""
    return jax.lax.with_sharding_constraint(tree, NamedSharding(mesh, PartitionSpec(*spec)))
