"""Runs what a config says, and prints its summary."""

import os
from typing import Any

import jax
from etils import epath

from semicot_jax.data.workdir import GUESTS
from semicot_jax.errors import UserError
from semicot_jax.evaluation.summary import summary
from semicot_jax.runtime import buckets, hosts
from semicot_jax.settings import Settings
from semicot_jax.workflows import single, sweep


def run(settings: Settings, folder: str) -> dict[str, Any]:
    """Runs in the workdir `folder`, and returns `results.json`. Host 0's are the whole results."""
    workdir = epath.Path(folder).expanduser()
    if "://" not in folder:
        workdir = workdir.resolve()
    buckets.connect(folder)
    cache_compilations(settings)
    hosts.refuse_multislice(jax.devices())
    swept = settings.sweep and settings.workflow not in GUESTS
    results = (sweep if swept else single).run(settings, workdir)
    if hosts.is_leader():
        print(f"\n{summary(results)}\n\nResults are in {workdir}.", flush=True)
    if swept and results["failed"]:
        raise UserError(f"{results['failed']} trials failed. The same command tries them again.")
    return results


def cache_compilations(settings: Settings) -> None:
    if cache := os.path.expanduser(settings.compilation_cache):
        buckets.connect(cache)
        jax.config.update("jax_compilation_cache_dir", cache)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
        if "://" in cache:  # XLA's own caches, such as the GPU autotuner's, cannot reach a bucket
            jax.config.update("jax_persistent_cache_enable_xla_caches", "none")
