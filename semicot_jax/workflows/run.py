"""What every workflow needs around it: hosts, the workdir's lock, and `results.json`."""

import contextlib
import importlib
import os
import time
from typing import Any

import jax
from etils import epath

from semicot_jax.data import lock
from semicot_jax.data.workdir import check_ours, write_config, write_json
from semicot_jax.evaluation.summary import summary
from semicot_jax.runtime import buckets, hosts
from semicot_jax.settings import Settings


def run(settings: Settings, folder: str) -> dict[str, Any]:
    """Runs `settings.workflow` in the workdir `folder`. Host 0's results are the whole ones."""
    started, workdir = time.monotonic(), epath.Path(folder).expanduser()
    if "://" not in folder:
        workdir = workdir.resolve()
    buckets.connect(folder)
    buckets.connect(settings.compilation_cache)
    if settings.compilation_cache:
        cache = os.path.expanduser(settings.compilation_cache)
        jax.config.update("jax_compilation_cache_dir", cache)
    hosts.refuse_multislice(jax.devices())
    # Imported by name, so that `select` does not pay for the model's libraries.
    workflow = importlib.import_module(f"semicot_jax.workflows.{settings.workflow}")
    with contextlib.ExitStack() as stack:
        if hosts.is_leader():
            check_ours(workdir)
            stack.enter_context(lock.hold(workdir))
            if not (workdir / "config.json").exists():
                write_config(workdir, settings)
        hosts.barrier("workdir")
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
            # A plan or preflight in the job's workdir must not replace the job's results.
            aside = settings.workflow in ("plan", "preflight") and (workdir / "chains").exists()
            write_json(workdir / f"{settings.workflow if aside else 'results'}.json", results)
            print(f"\n{summary(results)}\n\nResults are in {workdir}.", flush=True)
        hosts.barrier("done")
    return results
