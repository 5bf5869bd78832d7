"""Answers, entropy and gate over chains that were sampled elsewhere. Loads no model."""

import itertools
from typing import Any

from etils import epath

from semicot_jax.data.workdir import retract, write_config
from semicot_jax.errors import UserError
from semicot_jax.runtime import hosts
from semicot_jax.runtime.progress import say
from semicot_jax.settings import Settings
from semicot_jax.workflows.steps import calibrating, gating, ledger
from semicot_jax.workflows.steps.questions import Digest, given_chains


def run(settings: Settings, workdir: epath.Path) -> dict[str, Any]:
    data, digest = settings.data, Digest()
    if not data.chains:
        raise UserError("data.chains is empty. Add --config.data.chains=FILE.")
    if not hosts.is_leader():
        return {}
    filed = calibrating.read_file(settings)
    calibrated = calibrating.for_pool(settings, filed, given_chains(data))
    lines = map(digest.add, given_chains(data))
    if not (first := next(lines)).question.text:
        say(
            "The chains come without their questions, so selected.jsonl has no messages to train "
            "on. Name the requests or the questions with --config.data.questions=FILE."
        )
    pool = itertools.chain([first], lines)
    gate = ledger.record(
        gating.decide(pool, data.answer_type, calibrated.gate), calibrated, workdir
    )
    retract(workdir)
    write_config(workdir, settings, data={"chains": str(digest), **calibrating.fingerprints(filed)})
    return {"gate": gate}


def provenance(settings: Settings) -> dict[str, Any]:
    """What a run would record in `config.json` now."""
    filed = calibrating.read_file(settings)
    chains = Digest.of(given_chains(settings.data))
    return {"data": {"chains": chains, **calibrating.fingerprints(filed)}}
