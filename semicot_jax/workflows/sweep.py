"""Runs a grid of trials that share one cache of chains and checkpoints, and compares them."""

import dataclasses
import gc
import traceback
from collections.abc import Sequence
from typing import Any

import jax
from ml_collections import ConfigDict

from semicot_jax.config import freeze
from semicot_jax.data.fingerprints import fingerprint
from semicot_jax.errors import Preempted, UserError
from semicot_jax.evaluation import sweep_results
from semicot_jax.report import html, sweep_figures, sweep_tables
from semicot_jax.runtime import hosts
from semicot_jax.runtime.progress import say
from semicot_jax.settings import Settings
from semicot_jax.workdir import lock
from semicot_jax.workdir import workdir as workdirs
from semicot_jax.workdir.workdir import Workdir
from semicot_jax.workflows import single
from semicot_jax.workflows.migration import pin_labeled_demonstrations
from semicot_jax.workflows.trials import Trial, trials


def run(config: ConfigDict, workdir: Workdir) -> dict[str, Any]:
    """Runs the trials that have no current results, and writes the tables and the report.

    Several processes may share `workdir`, each with its own `sweep.index`.
    """
    settings, every, stored = freeze(config), trials(config), _StoredResults(workdir)
    with workdir.claim(settings, wait=True):  # from then on, each trial locks only its own folder
        for trial in every if hosts.is_leader() else ():
            pin_labeled_demonstrations(workdir.trial(trial.name))
    # The largest K goes first, so that the others find their chains in the cache.
    mine = sorted(every, key=lambda trial: -trial.point.get("sampling.num_chains", 0))
    mine = mine if settings.sweep.index is None else [every[settings.sweep.index]]
    failed = 0
    for number, trial in enumerate(mine, 1):
        if hosts.total(stored.current(trial) is None)[0]:
            say(f"\nTrial {number} of {len(mine)}: {trial.name}")
            failed += not _attempt(trial, workdir.trial(trial.name))
    results = single.no_results()
    if hosts.is_leader():
        with lock.await_turn(workdir.path):
            results = _write_results(settings, every, stored)
    hosts.barrier("swept")
    return results | {"failed": failed}


def _attempt(trial: Trial, workdir: Workdir) -> bool:
    """Runs a trial, and returns whether it succeeded. A failure goes to its `error.json`."""
    failure = None
    try:
        single.run(trial.settings(), workdir)
    except UserError as error:
        failure = {"error": str(error)}
    except Exception as error:
        # The other hosts may be in a step that this one has left; they end when it does.
        if isinstance(error, Preempted) or jax.process_count() > 1:
            raise
        failure = {"error": repr(error), "traceback": traceback.format_exc()}
    gc.collect()  # frees the devices for the next one
    hosts.barrier(f"{trial.name} {'failed' if failure else 'ran'}")
    workdir.remove("error.json")
    if failure:
        say(f"The trial failed: {failure['error']}")
        workdir.write_json("error.json", failure)
    return failure is None


@dataclasses.dataclass(frozen=True)
class _StoredResults:
    """The trials' results in a sweep's workdir. It reads each model and dataset only once."""

    workdir: Workdir
    _provenance: dict[Any, dict[str, Any]] = dataclasses.field(default_factory=dict)

    def current(self, trial: Trial) -> dict[str, Any] | None:
        """Returns a trial's results, unless its code, settings, model or data have changed."""
        folder = self.workdir.trial(trial.name)
        results, stored = folder.read_json("results.json"), folder.read_json("config.json")
        if not (results and stored) or stored.get("code") != workdirs.code_fingerprint():
            return None
        try:
            settings = trial.settings()
            provenance = self._provenance_of(settings, bool(stored.get("model_revision")))
        except UserError:  # running it will say why
            return None
        now = {"config": dataclasses.asdict(settings), **provenance}
        for record in (now, stored):  # these may differ by node, and change no result
            config = record["config"]
            config["compilation_cache"] = config["sampling"]["batch_size"] = None
            config["mesh"].pop("lockstep", None)
            config["server"], config["model"]["server"] = None, bool(config["model"].get("server"))
        return results if fingerprint(now) == fingerprint({k: stored.get(k) for k in now}) else None

    def _provenance_of(self, settings: Settings, with_teacher: bool) -> dict[str, Any]:
        train = settings.train
        models = settings.model, with_teacher, train.trains and train.student
        retrieved = train.method_config(train.method).retrieved
        parts = (train.gate, train.view, train.loss, train.schedule) if train.trains else ()
        own = tuple(part for part in parts if ":" in str(part))
        key = (
            models,
            settings.data,
            settings.task,
            settings.seed,
            settings.gate.target,
            retrieved,
            own,
        )
        if key not in self._provenance:
            self._provenance[key] = single.workflow(settings).provenance(settings, with_teacher)
        return self._provenance[key]


def _write_results(
    settings: Settings, every: Sequence[Trial], stored: _StoredResults
) -> dict[str, Any]:
    """Pools the finished trials over their seeds, and writes the tables, figures and report."""
    workdir, found, detail = stored.workdir, [], None
    for trial in every:
        folder, results = workdir.trial(trial.name), stored.current(trial)
        found.append(
            sweep_results.TrialResult(
                name=trial.name,
                point=trial.point,
                seed=trial.seed,
                results=results,
                error=None if results else (folder.read_json("error.json") or {}).get("error"),
                predictions=folder.read_rows("predictions.jsonl") if results else [],
            )
        )
        detail = detail or (html.Run.read(folder, results) if results else None)
    sweep = sweep_results.pool(found)
    results = single.no_results() | {"sweep": sweep, "cost": sweep_results.total_cost(found)}
    workdir.write_config(settings)
    workdir.write("sweep.csv", sweep_tables.arms_csv(sweep))
    workdir.write("comparisons.csv", sweep_tables.comparisons_csv(sweep))
    figures = html.figure_files(sweep)
    workdir.remove(*(name for name in sweep_figures.FILES if name not in figures))
    for name, figure in figures.items():
        workdir.write(name, figure)
    workdir.write("sweep.md", sweep_tables.markdown(sweep, figures))
    workdir.write("report.html", html.of_sweep(results, detail))
    workdir.write_json("results.json", results)
    return results
