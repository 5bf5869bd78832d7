"""Gates that keep the chains of a question's winning answer, if it wins clearly enough."""

import collections
import dataclasses
import math
import random
from collections.abc import Iterable, Sequence

from semicot_jax import answers
from semicot_jax.consensus.similarity import Embedder, k_means
from semicot_jax.data.choices import LETTERS
from semicot_jax.records import Kept
from semicot_jax.workflows.methods.lessons import (
    Context,
    Gated,
    Lesson,
    leader_share,
    singly,
    vote_shares,
)
from semicot_jax.workflows.steps.examples import with_answer_line
from semicot_jax.workflows.steps.gating import Decision

_GROUPS = 8
_DEBIAS = 0.4
_MOMENTUM = 0.5  # of the prior, per round


def entropy(decisions: Iterable[Decision], context: Context) -> Gated:
    return Gated.of(singly(decision.kept) for decision in decisions)


def majority(decisions: Iterable[Decision], context: Context) -> Gated:
    """No threshold, and no audit."""

    def lesson(decision: Decision) -> Lesson:
        clusters = answers.cluster_ids(decision.answers, decision.kind)
        plain = dataclasses.replace(decision, clusters=clusters, sound=[None] * len(clusters))
        leader = next(iter(vote_shares(plain)), -1)
        return singly(dataclasses.replace(plain, leader=leader).winners())

    return Gated.of(map(lesson, decisions))


def thinned(decisions: Iterable[Decision], context: Context) -> Gated:
    """The majority's chains of as many questions as the entropy gate keeps, at random."""
    lessons: list[Lesson] = []
    size = 0
    for decision in decisions:
        lessons += majority([decision], context).lessons
        size += bool(decision.kept)
    return Gated(random.Random(context.seed).sample(lessons, min(size, len(lessons))))


def gold(decisions: Iterable[Decision], context: Context) -> Gated:
    """The question's own worked chain, or else the drawn chains that reach its gold answer."""

    def kept(decision: Decision) -> list[Kept]:
        if decision.question.chain and decision.question.answer:
            return [Kept(with_answer_line(decision.question, decision.kind))]
        right = [decision.is_right(answer) for answer in decision.answers]
        return decision.examples(right.index(True)) if any(right) else []

    return Gated.of(singly(kept(decision)) for decision in decisions)


def is_confident(decision: Decision, context: Context) -> bool:
    return leader_share(decision, context.method.confidence_temperature) >= context.method.threshold


def confident(decisions: Iterable[Decision], context: Context) -> Gated:
    return Gated.of(singly(d.winners()) for d in decisions if is_confident(d, context))


def curriculum(decisions: Iterable[Decision], context: Context) -> Gated:
    """FlexMatch: a group's threshold is lower, the fewer of its questions reach the full one."""
    method, clear, shares, waiting = context.method, [], [], 0
    for decision in decisions:
        share = leader_share(decision, method.confidence_temperature)
        waiting += share < method.threshold
        if decision.clear:
            clear.append(decision)
            shares.append(share)
    rows = list(zip(clear, shares, _groups(clear, context.seed), strict=True))
    learned = collections.Counter(group for _, share, group in rows if share >= method.threshold)
    most = max([waiting, *learned.values()])
    progress = {group: learned[group] / most for group in sorted({group for *_, group in rows})}
    thresholds = {group: method.threshold * b / (2 - b) for group, b in progress.items()}
    passed = (singly(d.winners()) for d, share, group in rows if share >= thresholds[group])
    return Gated.of(passed, statistics={"thresholds": thresholds})


def _groups(decisions: Sequence[Decision], seed: int) -> list[str]:
    if not decisions or decisions[0].kind in ("choice", "yes_no"):
        return [str(decision.majority) for decision in decisions]
    vectors = Embedder([decision.question.text for decision in decisions]).corpus
    return list(map(str, k_means(vectors, _GROUPS, seed)[0]))


def debiased(decisions: Iterable[Decision], context: Context) -> Gated:
    """DebiasPL: a vote counts for less, the more often its class is predicted."""
    decisions, temperature = list(decisions), context.method.confidence_temperature
    now = _class_shares(decisions)
    before = context.statistics.get("prior", now)
    prior = {c: _MOMENTUM * before.get(c, now[c]) + (1 - _MOMENTUM) * now[c] for c in now}
    margins = {c: _DEBIAS * math.log(q * len(prior)) for c, q in prior.items()}

    def lesson(decision: Decision) -> Lesson:
        shares = vote_shares(decision, temperature)
        scores = {i: s * math.exp(-margins[str(decision.answers[i])]) for i, s in shares.items()}
        whole = sum(scores.values()) + 1 - sum(shares.values())
        best = max(scores, key=scores.__getitem__, default=-1)
        sure = best >= 0 and scores[best] / whole + 1e-9 >= context.method.threshold
        return singly(decision.examples(best)) if sure and len(decision.members(best)) > 1 else []

    return Gated.of(map(lesson, decisions), statistics={"prior": prior}, margins=margins)


def _class_shares(decisions: Sequence[Decision]) -> dict[str, float]:
    """The mean vote share of each class, smoothed by one question's worth."""
    seen: dict[str, list[float]] = collections.defaultdict(list)
    for decision in decisions:
        offered = LETTERS[: len(decision.question.choices)]
        for name in ("yes", "no") if decision.kind == "yes_no" else offered:
            seen.setdefault(name, [])
        for chain, share in vote_shares(decision).items():
            seen[str(decision.answers[chain])].append(share)
    whole = 1 + sum(map(math.fsum, seen.values()))
    return {name: (math.fsum(seen[name]) + 1 / len(seen)) / whole for name in sorted(seen)}
