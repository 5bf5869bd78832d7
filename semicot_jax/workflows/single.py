"""What every workflow needs around it: the workdir's lock, `results.json` and the report."""

import contextlib
import importlib
import json
import time
from types import ModuleType
from typing import Any

import jax
from etils import epath

from semicot_jax.data import lock
from semicot_jax.data.shelf import Shelf
from semicot_jax.data.workdir import check_shared, claim, owner, read_rows, write_json, write_text
from semicot_jax.evaluation import report
from semicot_jax.runtime import hosts
from semicot_jax.settings import Settings


def workflow(settings: Settings) -> ModuleType:
    # Imported by name, so that `select` does not pay for the model's libraries.
    return importlib.import_module(f"semicot_jax.workflows.{settings.workflow}")


def no_results() -> dict[str, Any]:
    return {"gate": None, "arms": {}, "comparisons": [], "train": None, "cost": {}}


def precision(settings: Settings) -> contextlib.AbstractContextManager[Any]:
    """Accelerators would otherwise multiply float32 in fewer bits."""
    exact = settings.model.dtype == "float32"
    return jax.default_matmul_precision("highest") if exact else contextlib.nullcontext()


def run(settings: Settings, workdir: epath.Path, shelf: Shelf | None = None) -> dict[str, Any]:
    started, work = time.monotonic(), workflow(settings).run
    with precision(settings), contextlib.ExitStack() as stack:
        if hosts.is_leader():
            owner(workdir)  # before the lock's file is put there
            stack.enter_context(lock.hold(workdir))
            destination = claim(workdir, settings)
        if jax.process_count() > 1:
            check_shared(workdir)
        stored = [shelf or Shelf(workdir)] if settings.workflow == "job" else []
        results = no_results() | work(settings, workdir, *stored)
        results["cost"]["seconds"] = time.monotonic() - started
        if hosts.is_leader():
            if results["gate"]:
                write_text(workdir / "report.html", report.of_run(read_run(workdir, results)))
            write_json(destination, results)
        hosts.barrier("done")
    return results


def read_run(workdir: epath.Path, results: dict[str, Any]) -> report.Run:
    train = results["train"]
    students = [train["method"], *train["controls"]] if train else []
    return report.Run(
        results,
        json.loads((workdir / "config.json").read_text())["config"],
        read_rows(workdir / "samples.jsonl"),
        {name: read_rows(workdir / "metrics" / f"{name}.jsonl") for name in students},
    )
