"""What later steps need of a pool's decisions, gathered in the one pass over its chains."""

from collections.abc import Iterable

from semicot_jax.records import Question
from semicot_jax.workflows.gating import Decision
from semicot_jax.workflows.methods import METHODS


class Harvest:
    def __init__(self, methods: Iterable[str], demonstrations: bool = False) -> None:
        # Per method, the examples that its gate lets through, by question.
        self.kept: dict[str, list[list[Question]]] = {name: [] for name in methods}
        self.candidates: list[tuple[float, Question]] = []  # for demonstrations, with their entropy
        self._demonstrations = demonstrations

    def note(self, decision: Decision) -> Decision:
        for name, kept in self.kept.items():
            if examples := METHODS[name].gate(decision):
                kept.append(examples)
        if self._demonstrations and decision.accepted and (examples := decision.examples()):
            entropy = decision.outlook.lowest if decision.outlook else decision.entropy
            self.candidates.append((entropy, examples[0]))
        return decision
