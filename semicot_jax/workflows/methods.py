"""Training methods, each a choice of five parts: labeler, gate, view, loss and schedule."""

import collections
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from semicot_jax import answers
from semicot_jax.data import prompts
from semicot_jax.records import Kept, Prompt, Question
from semicot_jax.training.losses import Loss, cross_entropy
from semicot_jax.workflows.examples import with_answer_line
from semicot_jax.workflows.gating import Decision


class Labels(NamedTuple):
    """What a method's gate lets through of one model's chains for the pool."""

    kept: Sequence[Sequence[Kept]] = ()  # by question
    figures: dict[str, Any] | None = None  # of the entropy gate


Votes = Callable[[], Labels]  # drawn when asked for


def nobody(round: int, teacher: Votes, student: Votes) -> Labels:
    return Labels()


def frozen_teacher(round: int, teacher: Votes, student: Votes) -> Labels:
    return teacher()


def teacher_then_self(round: int, teacher: Votes, student: Votes) -> Labels:
    return student() if round else teacher()


def entropy_gate(decision: Decision) -> list[Kept]:
    return decision.kept


def open_gate(decision: Decision) -> list[Kept]:
    """The plain majority: no threshold, and no audit."""
    clusters = answers.cluster_ids(decision.answers, decision.kind)
    votes = collections.Counter(cluster for cluster in clusters if cluster >= 0)
    if not votes:
        return []
    leader = clusters.index(votes.most_common(1)[0][0])
    plain = dataclasses.replace(
        decision, clusters=clusters, sound=[None] * len(clusters), leader=leader
    )
    return plain.examples(leader)


def gold_gate(decision: Decision) -> list[Kept]:
    """The question's own worked chain, or else the drawn chains that reach its gold answer."""
    kind = decision.kind
    gold = answers.read_gold(decision.question, kind)
    if gold is None:
        return []
    if decision.question.chain:
        return [Kept(with_answer_line(decision.question, kind))]
    right = [answers.matches_gold(answer, gold, kind) for answer in decision.answers]
    return decision.examples(right.index(True)) if any(right) else []


def weak_view(question: Question, chat: bool) -> Prompt:
    return prompts.prompt(question, chat=chat, instruct=False)


def constant(done: float) -> float:
    return 1.0


@dataclasses.dataclass(frozen=True)
class Method:
    labeler: Callable[[int, Votes, Votes], Labels] = teacher_then_self
    gate: Callable[[Decision], list[Kept]] = entropy_gate
    view: Callable[[Question, bool], Prompt] = weak_view  # of a pseudo-labeled question
    loss: Loss = cross_entropy
    schedule: Callable[[float], float] = constant
    needs_all_chains: bool = False  # its gate looks at rejected questions, so none may stop early
    thinned: bool = False  # to as many questions as the entropy gate keeps, at random


METHODS = {
    "semicot": Method(),
    "supervised": Method(labeler=nobody),
    # Controls only: `train.method` cannot name them, so they are never exported.
    "ungated": Method(gate=open_gate, needs_all_chains=True),
    "random": Method(gate=open_gate, needs_all_chains=True, thinned=True),
    "gold": Method(labeler=frozen_teacher, gate=gold_gate, needs_all_chains=True),
}
