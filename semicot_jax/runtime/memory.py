"""How much memory the devices have left, and how much they have used."""

import resource
import sys

import jax
import numpy as np
import psutil
from jax.experimental import multihost_utils
from jax.sharding import Mesh

_MIB = 2**20


def free_bytes(mesh: Mesh) -> int:
    """On the fullest device of `mesh`. Every host of the mesh gets the same figure."""
    free = min(map(_free, mesh.local_devices)) // _MIB
    if mesh.size > len(mesh.local_devices):
        free = multihost_utils.process_allgather(np.int32(free)).min()
    return int(free) * _MIB


def _free(device: jax.Device) -> int:
    if stats := device.memory_stats():
        return stats["bytes_limit"] - stats["bytes_in_use"]
    held = sum(array.nbytes for array in jax.live_arrays())
    return (psutil.virtual_memory().total - held) // jax.local_device_count()


def peak_bytes() -> int:
    """So far, of the fullest local device; on CPUs, of this process."""
    peaks = [(d.memory_stats() or {}).get("peak_bytes_in_use", 0) for d in jax.local_devices()]
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return max(peaks) or resident * (1 if sys.platform == "darwin" else 1024)
