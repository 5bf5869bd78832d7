"""Answers, entropy and gate over chains that were sampled elsewhere. Loads no model."""

import hashlib
from collections.abc import Iterator
from typing import Any

from etils import epath

from semicot_jax.data.chains_file import read_chains
from semicot_jax.data.workdir import write_config
from semicot_jax.errors import UserError
from semicot_jax.records import Sampled
from semicot_jax.runtime import hosts
from semicot_jax.settings import Settings
from semicot_jax.workflows import gating
from semicot_jax.workflows.questions import check_choices, columns


def run(settings: Settings, workdir: epath.Path) -> dict[str, Any]:
    data, threshold = settings.data, gating.max_entropy(settings.gate)
    if not data.chains:
        raise UserError("data.chains is empty. Add --config.data.chains=FILE.")
    if not hosts.is_leader():
        return {}
    digest = hashlib.sha256()

    def pool() -> Iterator[Sampled]:
        for sampled in read_chains(data.chains, columns(data)):
            check_choices(sampled.question, data.answer_type)
            texts = [chain.text for chain in sampled.chains]
            digest.update(ascii((sampled.question.id, sampled.question.text, texts)).encode())
            yield sampled

    decisions = gating.decide(pool(), data.answer_type, settings.gate)
    gate = gating.record(decisions, threshold, workdir)
    write_config(workdir, settings, data={"chains": digest.hexdigest()[:16]})
    return {"gate": gate}
