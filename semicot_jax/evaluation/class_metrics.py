"""Measures the gate for each class of a task that has classes."""

from collections.abc import Sequence
from typing import Any

from semicot_jax.consensus.decision import Decision
from semicot_jax.records import Question


class ClassMetrics:
    """Counts decisions by class, to compare them with the classes of the `labeled` questions."""

    def __init__(self, labeled: Sequence[Question]) -> None:
        self._labeled = labeled

    def add(self, decision: Decision) -> None:
        """Counts a decision."""

    def result(self) -> dict[str, Any]:
        """Returns the entries that the classes add to `gate` in `results.json`."""
        return {}
