"""Turns JAX's persistent compilation cache on where a resumed job can read it safely.

Only JAX's process 0 writes the cache, and every process decides alone whether it has a hit. With
one process, or on CPUs, that is harmless. With several on accelerators, two things go wrong:

- On GPUs, the hosts of a program divide its autotuning and wait for each other's results. A host
  with a hit sends none, so the others hang. A shared folder does not prevent this: a read can fail
  on one host, and JAX 0.10 can give the same program a different key in each process.
- On TPUs, a cached program whose mesh lacks chip 0 is reported to halt the cores
  (https://github.com/jax-ml/jax/issues/38004). Process 0 samples on its own chips, and chip 0
  need not be among them.
"""

import math
import os

import jax
from jax.experimental.compilation_cache import compilation_cache

from semicot_jax.runtime import buckets
from semicot_jax.runtime.progress import say

_MIN_COMPILE_SECONDS = 0.1  # a program that compiles faster is not stored


def configure(folder: str) -> None:
    """Keeps compiled programs in `folder`, unless it is empty or this job cannot do so safely."""
    folder = os.path.expanduser(folder)
    buckets.connect(folder)
    platform = jax.default_backend()
    if jax.process_count() == 1 or platform == "cpu":
        if folder:
            _turn_on(folder, write=True)
    elif platform == "tpu" and folder.startswith("gs://"):
        # A TPU program's key includes its devices, so no host loads what was compiled for other
        # chips. The subfolder keeps out the entries of jobs that wrote from any host.
        has_chip_0 = any(device.id == 0 for device in jax.local_devices())
        _turn_on(f"{folder.rstrip('/')}/multi_host", write=has_chip_0)
    else:
        # A folder on each host would save little, since all hosts wait for any that must compile.
        _use(None)  # This overrides JAX_COMPILATION_CACHE_DIR too.
        if folder:
            unless = " unless compilation_cache is a gs:// path" if platform == "tpu" else ""
            say(f"Several {platform.upper()} processes use no compilation cache{unless}.")


def _turn_on(folder: str, write: bool) -> None:
    _use(folder)
    threshold = _MIN_COMPILE_SECONDS if write else math.inf
    jax.config.update("jax_persistent_cache_min_compile_time_secs", threshold)
    if "://" in folder:  # XLA's own caches, such as the GPU autotuner's, cannot reach a bucket
        jax.config.update("jax_persistent_cache_enable_xla_caches", "none")


def _use(folder: str | None) -> None:
    jax.config.update("jax_compilation_cache_dir", folder)
    compilation_cache.reset_cache()  # JAX would keep a folder that it has already opened
