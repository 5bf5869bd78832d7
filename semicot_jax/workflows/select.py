"""Answers, entropy and gate over chains that were sampled elsewhere. Loads no model."""

from collections.abc import Mapping
from typing import Any

from etils import epath

from semicot_jax.data.splits import normalized
from semicot_jax.data.workdir import retract, write_config
from semicot_jax.errors import UserError
from semicot_jax.records import Sampled
from semicot_jax.runtime import hosts
from semicot_jax.settings import Settings
from semicot_jax.workflows import calibrating, gating, ledger
from semicot_jax.workflows.questions import Digest, given_chains


def run(settings: Settings, workdir: epath.Path) -> dict[str, Any]:
    data, digest = settings.data, Digest()
    if not data.chains:
        raise UserError("data.chains is empty. Add --config.data.chains=FILE.")
    if not hosts.is_leader():
        return {}
    filed = calibrating.read_file(data, settings.gate)
    calibrated = _calibrate(settings, filed)
    pool = map(digest.add, given_chains(data))
    gate = ledger.record(
        gating.decide(pool, data.answer_type, calibrated.gate), calibrated, workdir
    )
    retract(workdir)
    write_config(workdir, settings, data={"chains": str(digest), **calibrating.fingerprints(filed)})
    return {"gate": gate}


def provenance(settings: Settings) -> dict[str, Any]:
    """What a run would record in `config.json` now."""
    filed = calibrating.read_file(settings.data, settings.gate)
    chains = Digest.of(given_chains(settings.data))
    return {"data": {"chains": chains, **calibrating.fingerprints(filed)}}


def _calibrate(settings: Settings, filed: Mapping[str, Sampled]) -> calibrating.Calibrated:
    if not filed:
        return calibrating.uncertified(settings.gate)
    sizes, shared = [], 0
    for sampled in given_chains(settings.data):
        sizes.append(calibrating.planned_chains(sampled))
        shared += normalized(sampled.question) in filed
    calibrated = calibrating.calibrate_file(settings, list(filed.values()), sizes)
    calibrated.figures["calibration"]["in_pool"] = shared
    return calibrated
