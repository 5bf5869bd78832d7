"""Connects the hosts of a distributed run, synchronizes them and divides sampling among them."""

import os
import re
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh

from semicot_jax import settings
from semicot_jax.errors import UserError
from semicot_jax.runtime import heartbeat
from semicot_jax.runtime.mesh import make_mesh

_HEARTBEAT_SECONDS = 60  # if a host is silent for this long, the others assume it died and exit


def join() -> None:
    """Starts JAX's distributed runtime if the environment asks for it. Call before using JAX."""
    options: dict[str, Any] = {}
    if address := os.environ.get("SEMICOT_COORDINATOR"):
        try:
            options = {
                "coordinator_address": address,
                "num_processes": int(os.environ["SEMICOT_NUM_PROCESSES"]),
                "process_id": int(os.environ["SEMICOT_PROCESS_ID"]),
                "cluster_detection_method": "deactivate",
                "coordinator_bind_address": address if address.startswith("127.") else None,
            }
        except (KeyError, ValueError) as error:
            raise UserError(
                "SEMICOT_COORDINATOR needs whole numbers in SEMICOT_NUM_PROCESSES and "
                "SEMICOT_PROCESS_ID."
            ) from error
    elif os.environ.get("SEMICOT_DISTRIBUTED") != "1":
        return
    elif _alone_on_node() and not os.environ.get("JAX_LOCAL_DEVICE_IDS"):
        # Left unset, this becomes one GPU under Slurm and Open MPI. An empty list hides none.
        options = {"local_device_ids": []}
    # JAX's own SIGTERM handler would swallow the signal outside sampling and training.
    jax.config.update("jax_enable_preemption_service", False)
    jax.distributed.initialize(**options, heartbeat_timeout_seconds=_HEARTBEAT_SECONDS)
    barrier("start")  # the first collective times out quickly, so it runs while hosts are in step
    heartbeat.log.muted = not is_leader()


def _alone_on_node() -> bool:
    """Returns whether Open MPI or Slurm started one process per node, rather than one per GPU."""
    # Open MPI comes first: inside a Slurm job, the step's tasks are mpirun's daemons.
    if processes := os.environ.get("OMPI_COMM_WORLD_LOCAL_SIZE"):
        return processes == "1"
    # Slurm writes "1(x4)" for four nodes with one task each, and "8,1" for an uneven step.
    return bool(re.fullmatch(r"1(\(x\d+\))?", os.environ.get("SLURM_STEP_TASKS_PER_NODE", "")))


def refuse_multislice(devices: list[Any]) -> None:
    """Raises a `UserError` if the devices belong to more than one TPU slice."""
    if len({getattr(d, "slice_index", 0) for d in devices if d.platform == "tpu"}) > 1:
        raise UserError("Multislice TPU jobs are not supported. Run on one slice.")


def is_leader() -> bool:
    """Returns whether this is host 0, which writes the outputs."""
    return jax.process_index() == 0


def barrier(name: str) -> None:
    """Waits for all hosts, and fails if they give different names."""
    if jax.process_count() > 1:
        multihost_utils.sync_global_devices(name)


def total(*counts: int) -> list[int]:
    """Returns each count summed over the hosts, which must all call it."""
    if jax.process_count() == 1:
        return list(counts)
    # The counts are sent as bytes, because JAX would truncate 64-bit integers to 32 bits.
    gathered = multihost_utils.process_allgather(np.array(counts, np.int64).view(np.uint8))
    return gathered.view(np.int64).sum(0).tolist()


def require(passed: bool, failure: str) -> None:
    """Raises a `UserError` with the message `failure` on all hosts, unless all of them passed."""
    if total(not passed)[0]:
        raise UserError(failure)


def sample_in_step(axes: settings.Mesh) -> bool:
    """Returns whether several hosts sample together on one mesh.

    They do so if `mesh.lockstep` is set, or if a replica spans hosts.
    """
    return jax.process_count() > 1 and (axes.lockstep or jax.local_device_count() % axes.model != 0)


def sampling_mesh(axes: settings.Mesh) -> Mesh:
    """Returns the mesh that this host samples on.

    It has only this host's devices, so that decoding needs no other host. If the hosts sample in
    step, it has all devices.
    """
    devices = jax.devices() if sample_in_step(axes) else jax.local_devices()
    return make_mesh(axes.model, devices=devices)


def share_of(mesh: Mesh) -> tuple[int, int]:
    """Returns the index of this host's sampling mesh, and how many meshes share the questions."""
    return (0, 1) if mesh.size == jax.device_count() else (jax.process_index(), jax.process_count())


def speaks_for(mesh: Mesh) -> bool:
    """Returns whether this host is the one that writes and counts what `mesh` computes."""
    return mesh.devices.flat[0].process_index == jax.process_index()
