"""The device mesh, and moving host arrays onto it."""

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
    if devices % (model * fsdp):
        named = f"mesh.model={model}" + (f" times mesh.fsdp={fsdp}" if fsdp > 1 else "")
        raise UserError(f"{named} does not divide the {devices} devices. Choose a divisor.")
    return devices // (model * fsdp), fsdp, model


def make_mesh(model: int = 1, fsdp: int = 1, devices: Sequence[Any] | None = None) -> Mesh:
    """A data × fsdp × model mesh; the data axis takes the devices that are left."""
    devices = sorted(devices or jax.devices(), key=lambda device: (device.process_index, device.id))
    shape = mesh_shape(len(devices), model, fsdp)
    if len({device.process_index for device in devices}) > 1:
        # In host order, a model axis that fits one host never leaves it.
        return Mesh(np.reshape(devices, shape), AXES)
    return Mesh(mesh_utils.create_device_mesh(shape, devices, allow_split_physical_axes=True), AXES)


def abstract_mesh(devices: int, model: int, fsdp: int) -> Any:
    """The mesh of devices that are not here, for planning and lowering."""
    return AbstractMesh(mesh_shape(devices, model, fsdp), AXES, (AxisType.Auto,) * len(AXES))


def num_replicas(mesh: Mesh) -> int:
    """How many ways the mesh splits a batch."""
    return mesh.shape["data"] * mesh.shape["fsdp"]


def put(tree: Any, mesh: Mesh, *spec: Any) -> Any:
    """Shards host arrays of which every host of the mesh has the same copy."""
    sharding = NamedSharding(mesh, PartitionSpec(*spec))

    def one(leaf: Any) -> jax.Array:
        array = np.asarray(leaf)
        return jax.make_array_from_callback(array.shape, sharding, lambda index: array[index])

    return jax.tree.map(one, tree)


def constrain(tree: Any, mesh: Mesh, *spec: Any) -> Any:
    return jax.lax.with_sharding_constraint(tree, NamedSharding(mesh, PartitionSpec(*spec)))
