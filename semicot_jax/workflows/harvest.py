"""What later steps need of a pool's decisions, gathered in the one pass over its chains."""

import random
from collections.abc import Iterable
from typing import Any

from semicot_jax.consensus.demonstrations import Candidate
from semicot_jax.records import Kept
from semicot_jax.workflows.gating import Decision
from semicot_jax.workflows.methods import METHODS, Labels


class Harvest:
    def __init__(self, methods: Iterable[str], demonstrations: bool = False) -> None:
        self._kept: dict[str, list[list[Kept]]] = {name: [] for name in methods}
        self.candidates: list[Candidate] = []
        self._demonstrations = demonstrations

    def note(self, decision: Decision) -> Decision:
        for name, kept in self._kept.items():
            if examples := METHODS[name].gate(decision):
                kept.append(examples)
        if self._demonstrations and decision.kept:
            entropy = decision.outlook.lowest if decision.outlook else decision.entropy
            self.candidates.append(Candidate(entropy, decision.kept[0].example))
        return decision

    def labels(self, figures: dict[str, Any], seed: int) -> dict[str, Labels]:
        """What each method's gate let through. `figures` are the entropy gate's."""
        labels = {}
        for name, kept in self._kept.items():
            if METHODS[name].thinned:
                size = min(len(kept), figures["audit"]["questions_kept"])
                kept = random.Random(seed).sample(kept, size)
            labels[name] = Labels(kept, figures)
        return labels
