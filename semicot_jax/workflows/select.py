"""Gates chains that were sampled elsewhere. It streams them, and loads no model."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

from semicot_jax.consensus.calibration import calibrate_imported
from semicot_jax.consensus.decision import decide
from semicot_jax.data.fingerprints import ChainsDigest
from semicot_jax.data.imported import calibration_chains, calibration_fingerprint, pool_chains
from semicot_jax.data.task import load_task, task_fingerprint
from semicot_jax.errors import UserError
from semicot_jax.evaluation.decision_files import write_decisions
from semicot_jax.records import Sampled
from semicot_jax.runtime import hosts
from semicot_jax.runtime.progress import say
from semicot_jax.settings import Settings
from semicot_jax.workdir.edits import protect_edits, writing_selected
from semicot_jax.workdir.workdir import Workdir


def run(settings: Settings, workdir: Workdir) -> dict[str, Any]:
    """Calibrates the gate, decides each question of `data.chains`, and writes the decisions."""
    data, task = settings.data, load_task(settings)
    if not data.chains:
        raise UserError("data.chains is empty. Add --config.data.chains=FILE.")
    protect_edits(workdir, settings)
    if not hosts.is_leader():
        return {}
    labeled = calibration_chains(settings, task)

    def gate_all(pool: Callable[[], Iterator[Sampled]]) -> tuple[dict[str, Any], str, bool]:
        calibration, digest = (
            calibrate_imported(settings.gate, task, labeled, pool()),
            ChainsDigest(),
        )
        first = next(lines := map(digest.add, pool()))
        decisions = decide(itertools.chain([first], lines), task, calibration.gate)
        gate = write_decisions(
            workdir, decisions, calibration, [each.question for each in labeled.values()]
        )
        return gate, str(digest), bool(first.question.text)

    with writing_selected(workdir):
        gate, digest, has_questions = pool_chains(data, task).stream_to(gate_all)
    if not has_questions:
        say(
            "The chains come without their questions, so selected.jsonl has no messages to train "
            "on. Name the requests or the questions with --config.data.questions=FILE."
        )
    workdir.retract_results()
    hashes = {"chains": digest, **calibration_fingerprint(labeled)}
    workdir.write_config(settings, data=hashes, **task_fingerprint(task))
    return {"gate": gate}


def provenance(settings: Settings, with_teacher: bool) -> dict[str, Any]:
    """Returns what a run would record in `config.json` now, so a sweep can tell stale trials."""
    task = load_task(settings)
    calibration = calibration_fingerprint(calibration_chains(settings, task))
    hashes = {"chains": str(ChainsDigest(pool_chains(settings.data, task))), **calibration}
    return {"data": hashes, **task_fingerprint(task)}
