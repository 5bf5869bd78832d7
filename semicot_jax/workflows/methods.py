"""Training methods, each a choice of five parts: labeler, gate, view, loss and schedule."""

import collections
import dataclasses
from collections.abc import Callable

from semicot_jax import answers
from semicot_jax.data import prompts
from semicot_jax.records import AnswerType, Prompt, Question
from semicot_jax.training.losses import Loss, cross_entropy
from semicot_jax.workflows.examples import with_answer_line
from semicot_jax.workflows.gating import Decision

Votes = Callable[[], list[Decision]]  # a model's decisions on the pool, drawn when asked for


def nobody(round: int, teacher: Votes, student: Votes) -> list[Decision]:
    return []


def frozen_teacher(round: int, teacher: Votes, student: Votes) -> list[Decision]:
    return teacher()


def teacher_then_self(round: int, teacher: Votes, student: Votes) -> list[Decision]:
    return student() if round else teacher()


def entropy_gate(decision: Decision, kind: AnswerType) -> list[Question]:
    return decision.examples() if decision.accepted else []


def open_gate(decision: Decision, kind: AnswerType) -> list[Question]:
    """The plain majority: no threshold, and no audit."""
    clusters = answers.cluster_ids(decision.answers, kind)
    votes = collections.Counter(cluster for cluster in clusters if cluster >= 0)
    if not votes:
        return []
    unaudited = dataclasses.replace(decision, clusters=clusters, sound=[None] * len(clusters))
    return unaudited.examples(clusters.index(votes.most_common(1)[0][0]))


def gold_gate(decision: Decision, kind: AnswerType) -> list[Question]:
    """The question's own worked chain, or else the drawn chains that reach its gold answer."""
    gold = answers.read_gold(decision.question, kind)
    if gold is None:
        return []
    if decision.question.chain:
        return [with_answer_line(decision.question, kind)]
    right = [answers.matches_gold(answer, gold, kind) for answer in decision.answers]
    return decision.examples(right.index(True)) if any(right) else []


def weak_view(question: Question, chat: bool) -> Prompt:
    return prompts.prompt(question, chat=chat, instruct=False)


def constant(done: float) -> float:
    return 1.0


@dataclasses.dataclass(frozen=True)
class Method:
    labeler: Callable[[int, Votes, Votes], list[Decision]] = teacher_then_self
    gate: Callable[[Decision, AnswerType], list[Question]] = entropy_gate
    view: Callable[[Question, bool], Prompt] = weak_view  # of a pseudo-labeled question
    loss: Loss = cross_entropy
    schedule: Callable[[float], float] = constant


METHODS = {
    "semicot": Method(),
    "supervised": Method(labeler=nobody),
    # Controls only: `train.method` cannot name them, so they are never exported.
    "ungated": Method(gate=open_gate),
    "gold": Method(labeler=frozen_teacher, gate=gold_gate),
}
