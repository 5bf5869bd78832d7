"""The running metrics of a pool's chains and of its gate, by their tags in TensorBoard.

Over a whole pool they are the figures of `results.json`, where it has them.
"""

import collections

from semicot_jax.consensus.decision import Decision
from semicot_jax.records import Sampled

FEW_CLASSES = 20  # with more classes than this, none gets a curve


class RunningMetrics:
    """Counts questions' chains, which is cheap, apart from their decisions, which need reading."""

    def __init__(self) -> None:
        self._sums: dict[tuple[str, bool], float] = collections.defaultdict(float)
        self._counts: collections.Counter[tuple[str, bool]] = collections.Counter()
        self._stopped_early = False
        self._kept: collections.Counter[str] = collections.Counter()  # the chains of each class

    def add_chains(self, each: Sampled | Decision) -> None:
        """Counts a question's chains."""
        self._stopped_early |= bool(each.early_stop and each.early_stop.undrawn)
        self._add("sampling/truncated", [chain.truncated for chain in each.chains])
        self._add("sampling/chain_tokens", [len(c.logprobs) for c in each.chains if c.logprobs])

    def add_decision(self, decision: Decision) -> None:
        """Counts a question's decision. Its gold answer serves only for the precision."""
        answers = enumerate(decision.answers)
        self._add("gate/unreadable", [a is None and i not in decision.vetoes for i, a in answers])
        self._add("gate/coverage", [decision.accepted])
        self._add("gate/mean_entropy", [decision.entropy])
        if decision.accepted and (right := decision.is_right(decision.majority)) is not None:
            self._add("gate/precision", [right])
        task = decision.task
        if task.classes and len(self._kept) <= FEW_CLASSES:
            classes = task.classes(decision.question)
            self._kept.update(dict.fromkeys(classes, 0))
            if decision.kept and (answer := decision.majority) is not None:
                name = next((each for each in classes if task.equivalent(each, answer)), answer)
                self._kept[name] += len(decision.kept)

    def scalars(self) -> dict[str, float]:
        """Returns each metric that has a value so far."""
        # How many chains an early stop leaves depends on their answers, but all have a first one.
        found = {
            tag: self._sums[tag, first] / count
            for (tag, first), count in self._counts.items()
            if first == self._stopped_early
        }
        if read := self._counts["gate/coverage", True]:
            found["gate/questions_read"] = read
        if (kept := self._kept.total()) and len(self._kept) <= FEW_CLASSES:
            found |= {f"kept_share/{name}": count / kept for name, count in self._kept.items()}
        return found

    def _add(self, tag: str, values: list[float]) -> None:
        """Adds a question's values to two means: that of all, and that of each one's first."""
        for first, counted in ((False, values), (True, values[:1])) if values else ():
            self._sums[tag, first] += sum(counted)
            self._counts[tag, first] += len(counted)
