"""What a gate is given beside the decisions, and what it gives back."""

import collections
import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from semicot_jax.presets import Method
from semicot_jax.records import AnswerType, Kept, Question
from semicot_jax.workflows.steps.gating import Decision

# Of one question: bundles to learn in turn. The chains of a bundle are learned together.
Lesson = Sequence[tuple[Kept, ...]]


@dataclasses.dataclass(frozen=True)
class Context:
    method: Method
    kind: AnswerType = "number"
    seed: int = 0
    labeled: Sequence[Question] = ()
    statistics: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # of the last round
    # The labeler's replies when it is asked for the answer alone. They are drawn once read.
    direct: Iterable[Decision] | None = None


@dataclasses.dataclass(frozen=True)
class Gated:
    lessons: Sequence[Lesson] = ()
    statistics: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # JSON, checkpointed
    labeled: Sequence[Kept] = ()  # to join the labeled chains
    margins: Mapping[str, float] = dataclasses.field(default_factory=dict)  # by answer

    @classmethod
    def of(cls, lessons: Iterable[Lesson], **others: Any) -> "Gated":
        return cls([lesson for lesson in lessons if lesson], **others)


def singly(kept: Iterable[Kept], **changes: Any) -> Lesson:
    return [(dataclasses.replace(each, **changes),) for each in kept]


def vote_shares(decision: Decision, temperature: float = 1.0) -> dict[int, float]:
    """By each answer's first chain, the largest first: votes^(1/T), as shares.

    A chain with no answer is a cluster of its own, which takes its share and is not listed.
    """
    votes = collections.Counter(cluster for cluster in decision.clusters if cluster >= 0)
    sizes = [*votes.values(), *(1 for cluster in decision.clusters if cluster < 0)]
    most = max(sizes, default=1)
    whole = sum((size / most) ** (1 / temperature) for size in sizes)
    return {
        decision.clusters.index(cluster): (size / most) ** (1 / temperature) / whole
        for cluster, size in votes.most_common()
    }


def leader_share(decision: Decision, temperature: float) -> float:
    """Below 0 for a tie or a single vote, which no threshold accepts."""
    return vote_shares(decision, temperature)[decision.leader] + 1e-9 if decision.clear else -1.0
