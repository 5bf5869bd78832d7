"""The figures of `results.json`, from per-question outcomes."""

import collections
import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from semicot_jax.evaluation.statistics import paired, share, wilson

THRESHOLDS = tuple(step / 10 for step in range(11))
BINS = 20
_AUDITED = ("chains", "unchecked", "wrong_step", "questions_kept")


class Outcome(NamedTuple):
    """One arm on one test question."""

    answer: str | None
    correct: bool
    truncated: float  # the share of its chains that hit the length limit


class Seen(NamedTuple):
    """One chain of the pool."""

    correct: bool | None
    unreadable: bool
    truncated: bool
    faulty: bool


def arm_scores(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    correct, total = sum(outcome.correct for outcome in outcomes), len(outcomes)
    return {
        "accuracy": correct / total,
        "ci": wilson(correct, total),
        "n": total,
        "unreadable": sum(outcome.answer is None for outcome in outcomes) / total,
        "truncated": sum(outcome.truncated for outcome in outcomes) / total,
    }


def comparisons(
    arms: Mapping[str, Sequence[Outcome]], pairs: Sequence[tuple[str, str]]
) -> list[dict[str, Any]]:
    correct = {name: [outcome.correct for outcome in outcomes] for name, outcomes in arms.items()}
    return [
        {"arm": arm, "baseline": baseline, **paired(correct[arm], correct[baseline])}
        for arm, baseline in pairs
    ]


@dataclasses.dataclass
class GateTally:
    """Counts a gate's decisions as they stream by. Precision is over questions that have gold."""

    max_entropy: float
    counts: collections.Counter = dataclasses.field(default_factory=collections.Counter)
    reasons: collections.Counter = dataclasses.field(default_factory=collections.Counter)
    chains: collections.Counter[Seen] = dataclasses.field(default_factory=collections.Counter)
    first_chains: collections.Counter[Seen] = dataclasses.field(default_factory=collections.Counter)
    entropies: collections.Counter = dataclasses.field(default_factory=collections.Counter)
    audit: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    undrawn: int = 0
    unknown: set[float] = dataclasses.field(default_factory=set)

    def add_question(
        self, reason: str, entropy: float, passes: Mapping[float, bool | None], correct: bool | None
    ) -> None:
        """`passes` has THRESHOLDS and `max_entropy`; None where undrawn chains would decide."""
        self.reasons[reason] += 1
        # A bin holds its upper edge, as a threshold does.
        self.entropies[max(0, math.ceil(round(entropy * BINS, 4)) - 1), correct] += 1
        for threshold, passed in passes.items():
            if passed is None:
                self.unknown.add(threshold)
            elif passed:
                self.counts[threshold, correct] += 1

    def add_chains(self, chains: Sequence[Seen], undrawn: int) -> None:
        """Those of one question."""
        self.chains.update(chains)
        self.first_chains.update(chains[:1])
        self.undrawn += undrawn

    def add_winners(self, sound: Sequence[bool | None], correct: bool | None, kept: bool) -> None:
        """The audit's verdicts on the chains that give one accepted question's answer."""
        faulty = sound.count(False)
        self.audit.update(
            chains=len(sound),
            unchecked=sound.count(None),
            wrong_step=faulty,
            right_by_wrong_step=faulty * bool(correct),
            questions_kept=int(kept),
        )

    def scores(self) -> dict[str, Any]:
        # Early stops leave more chains of some questions than of others, by how they went.
        fair = self.first_chains if self.undrawn else self.chains

        def count(name: str, value: bool = True) -> int:
            return sum(times for seen, times in fair.items() if getattr(seen, name) is value)

        chosen = self._at(self.max_entropy)
        judged = chosen["precision_n"]
        return {
            "questions": self.reasons.total(),
            **chosen,
            "chain_accuracy": share(count("correct"), count("correct") + count("correct", False)),
            "chains": self.chains.total(),
            "undrawn": self.undrawn,
            **{flaw: share(count(flaw), fair.total()) for flaw in Seen._fields[1:]},
            "reasons": dict(sorted(self.reasons.items())),
            "thresholds": [self._at(t) for t in THRESHOLDS if t not in self.unknown],
            "histogram": {
                name: [self.entropies[index, correct] for index in range(BINS)]
                for name, correct in (("right", True), ("wrong", False), ("unknown", None))
            },
            "audit": {
                **{name: self.audit[name] for name in _AUDITED},
                "right_by_wrong_step": self.audit["right_by_wrong_step"] if judged else None,
            },
        }

    def _at(self, threshold: float) -> dict[str, Any]:
        right, wrong, unknown = (self.counts[threshold, correct] for correct in (True, False, None))
        judged, accepted = right + wrong, right + wrong + unknown
        return {
            "max_entropy": threshold,
            "accepted": accepted,
            "coverage": share(accepted, self.reasons.total()),
            "precision": share(right, judged),
            "precision_ci": wilson(right, judged),
            "precision_n": judged,
        }
