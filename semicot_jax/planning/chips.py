"""The published rates of accelerators, and descriptions by which XLA can compile for them."""

import dataclasses
import importlib.util
import math
import os
from typing import Any

from jax.experimental import topologies

from semicot_jax.errors import UserError
from semicot_jax.planning.roofline import Roofline

_GIB, _KIB = 2**30, 2**10
_GPU_SHARE = 0.75  # JAX takes this share of a GPU's memory by default

# This is XLA's GpuTargetConfigProto as text. Its memory is far above any chip's, or else XLA would
# recompute parts of a step that does not fit, and the counts would be of a program that never runs.
_GPU_TARGET = """
platform_name: "CUDA"
device_description_str: "{chip.title}"
runtime_version {{ major: 12 minor: 9 }}
dnn_version_info {{ major: 9 minor: 22 }}
gpu_device_info {{
  cuda_compute_capability {{ major: {gpu.capability[0]} minor: {gpu.capability[1]} }}
  device_memory_size: 1099511627776
  memory_bandwidth: {chip.peaks.bytes_per_second:.0f}
  l2_cache_size: {gpu.l2_bytes}
  core_count: {gpu.cores}
  clock_rate_ghz: {gpu.gigahertz}
  fpus_per_core: {gpu.units_per_core}
  threads_per_warp: 32
  threads_per_block_limit: 1024
  threads_per_core_limit: {gpu.threads_per_core}
  registers_per_block_limit: 65536
  registers_per_core_limit: 65536
  shared_memory_per_block: 49152
  shared_memory_per_block_optin: {shared_per_block}
  shared_memory_per_core: {gpu.shared_bytes}
  block_dim_limit_x: 2147483647
  block_dim_limit_y: 65535
  block_dim_limit_z: 65535
}}
"""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Gpu:
    """The properties of a GPU that XLA's compiler needs. A core is a streaming multiprocessor."""

    capability: tuple[int, int]
    cores: int
    gigahertz: float
    l2_bytes: int
    shared_bytes: int  # per core
    units_per_core: int = 128
    threads_per_core: int = 2048


@dataclasses.dataclass(frozen=True)
class Chip:
    """One accelerator. `peaks` are its maker's rates for dense bfloat16, which no run reaches."""

    title: str
    memory_bytes: int
    peaks: Roofline
    gpu: Gpu | None = None

    @property
    def platform(self) -> str:
        return "gpu" if self.gpu else "tpu"

    @property
    def usable_bytes(self) -> int:
        """The memory that JAX can use. On a GPU, JAX's environment variable sets that share."""
        if not self.gpu:
            return self.memory_bytes
        for name in ("XLA_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_MEM_FRACTION"):
            if share := os.environ.get(name):
                try:
                    return int(self.memory_bytes * float(share))
                except (ValueError, OverflowError):
                    message = f"{name} is {share!r}, but must be a share such as 0.9."
                    raise UserError(message) from None
        return int(self.memory_bytes * _GPU_SHARE)


_HOPPER = Gpu(
    capability=(9, 0), cores=132, gigahertz=1.98, l2_bytes=50 << 20, shared_bytes=228 * _KIB
)
_AMPERE = Gpu(
    capability=(8, 0),
    cores=108,
    gigahertz=1.41,
    l2_bytes=40 << 20,
    shared_bytes=164 * _KIB,
    units_per_core=64,
)
_ADA = Gpu(
    capability=(8, 9),
    cores=142,
    gigahertz=2.52,
    l2_bytes=96 << 20,
    shared_bytes=100 * _KIB,
    threads_per_core=1536,
)
_BLACKWELL = dataclasses.replace(_HOPPER, capability=(10, 0), cores=148, l2_bytes=126 << 20)

CHIPS = {
    "h100": Chip("NVIDIA H100 SXM", 79 * _GIB, Roofline(989e12, 3350e9), _HOPPER),
    "h200": Chip("NVIDIA H200 SXM", 139 * _GIB, Roofline(989e12, 4800e9), _HOPPER),
    "b200": Chip("NVIDIA B200", 178 * _GIB, Roofline(2250e12, 7700e9), _BLACKWELL),
    "a100": Chip("NVIDIA A100 SXM 80GB", 79 * _GIB, Roofline(312e12, 2039e9), _AMPERE),
    "a100_40gb": Chip("NVIDIA A100 SXM 40GB", 39 * _GIB, Roofline(312e12, 1555e9), _AMPERE),
    "l40s": Chip("NVIDIA L40S", 44 * _GIB, Roofline(362e12, 864e9), _ADA),
    "v4": Chip("TPU v4", 30 * _GIB, Roofline(275e12, 1200e9)),
    "v5e": Chip("TPU v5e", 15 * _GIB, Roofline(197e12, 800e9)),
    "v5p": Chip("TPU v5p", 95 * _GIB, Roofline(459e12, 2765e9)),
    "v6e": Chip("TPU v6e", 31 * _GIB, Roofline(918e12, 1600e9)),
}


def absent_devices(name: str, count: int) -> list[Any]:
    """Returns `count` devices of the chip `name` for which programs compile, but cannot run."""
    chip = CHIPS[name]
    if gpu := chip.gpu:
        _require(["jax_cuda12_plugin", "jax_cuda13_plugin"], name, "compile")
        target = _GPU_TARGET.format(chip=chip, gpu=gpu, shared_per_block=gpu.shared_bytes - _KIB)
        options = {"topology": f"1x1x{count}", "target_config": target}
        try:
            return topologies.get_topology_desc(name, "cuda", **options).devices
        except NotImplementedError:
            raise UserError(
                "JAX has started without its CUDA plugin. Run the plan in a new process, and check "
                "that jax-cuda12-plugin has the same version as jax."
            ) from None
    _require(["libtpu"], name, "tpu")
    return topologies.get_topology_desc(tpu_topology(name, count), "tpu").devices[:count]


def tpu_topology(name: str, count: int) -> str:
    """Returns the smallest slice of whole hosts that has `count` chips, such as v6e:4x4."""
    sides = [2, 2] if name.endswith("e") else [2, 2, 1]
    while math.prod(sides) < count:
        sides[max(at for at, side in enumerate(sides) if side == min(sides))] *= 2
    return f"{name}:{'x'.join(map(str, sides))}"


def _require(modules: list[str], name: str, extra: str) -> None:
    if not any(map(importlib.util.find_spec, modules)):
        raise UserError(
            f"plan.compile_for={name} needs that device's compiler. Install semicot_jax with its "
            f"`{extra}` extra, or set plan.chip={name} instead for an estimate."
        )
