"""What every workflow needs around it: hosts, the workdir's lock, and `results.json`."""

import contextlib
import importlib
import os
import time
from typing import Any

import jax
from etils import epath

from semicot_jax.data import lock
from semicot_jax.data.workdir import check_shared, claim, owner, write_json
from semicot_jax.evaluation.summary import summary
from semicot_jax.runtime import buckets, hosts
from semicot_jax.settings import Settings


def run(settings: Settings, folder: str) -> dict[str, Any]:
    """Runs `settings.workflow` in the workdir `folder`. Host 0's results are the whole ones."""
    started, workdir = time.monotonic(), epath.Path(folder).expanduser()
    if "://" not in folder:
        workdir = workdir.resolve()
    buckets.connect(folder)
    _configure_jax(settings)
    hosts.refuse_multislice(jax.devices())
    # Imported by name, so that `select` does not pay for the model's libraries.
    workflow = importlib.import_module(f"semicot_jax.workflows.{settings.workflow}")
    with contextlib.ExitStack() as stack:
        if hosts.is_leader():
            owner(workdir)  # before the lock's file is put there
            stack.enter_context(lock.hold(workdir))
            destination = claim(workdir, settings)
        if jax.process_count() > 1:
            check_shared(workdir)
        results: dict[str, Any] = {
            "gate": None,
            "arms": {},
            "comparisons": [],
            "train": None,
            "cost": {},
        }
        results |= workflow.run(settings, workdir)
        results["cost"]["seconds"] = time.monotonic() - started
        if hosts.is_leader():
            write_json(destination, results)
            print(f"\n{summary(results)}\n\nResults are in {workdir}.", flush=True)
        hosts.barrier("done")
    return results


def _configure_jax(settings: Settings) -> None:
    if cache := os.path.expanduser(settings.compilation_cache):
        buckets.connect(cache)
        jax.config.update("jax_compilation_cache_dir", cache)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
        if "://" in cache:  # XLA's own caches, such as the GPU autotuner's, cannot reach a bucket
            jax.config.update("jax_persistent_cache_enable_xla_caches", "none")
    if settings.model.dtype == "float32":  # accelerators would otherwise multiply in fewer bits
        jax.config.update("jax_default_matmul_precision", "highest")
