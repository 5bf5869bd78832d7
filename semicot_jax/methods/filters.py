"""Filters that keep the chains of a question's winning answer, if it wins clearly enough."""

import collections
import dataclasses
import math
import random
from collections.abc import Callable, Iterable, Sequence

from semicot_jax.consensus.decision import Decision
from semicot_jax.data.similarity import Embedder, k_means
from semicot_jax.methods.pseudo_labels import Context, Group, PseudoLabels, as_filter, one_per_group
from semicot_jax.records import TrainingExample

_QUESTION_CLUSTERS = 8
_DEBIAS = 0.4
_MOMENTUM = 0.5  # of the class prior, per round
_ROUNDING = 1e-9  # so that a share that equals the threshold passes it


@as_filter(uses_threshold=True, needs_all_chains=False, remedy="Raise gate.max_entropy")
def entropy(decisions: Iterable[Decision], context: Context) -> PseudoLabels:
    """Semi-CoT: keeps the chains that the entropy gate keeps."""
    return PseudoLabels([one_per_group(decision.kept) for decision in decisions])


def _majority_chains(decision: Decision) -> list[Group]:
    """Returns the chains of the answer that wins the gate's vote, as if there were no audit."""
    clusters = decision.clusters
    if False in decision.sound:  # such a chain may have lost its vote, and rejoins its equals
        equal = decision.task.cluster(decision.answers)
        voted = {same: c for same, c in zip(equal, clusters, strict=True) if c >= 0}
        clusters = [
            voted.get(same, len(equal) + same) if cluster < 0 <= same and ok is False else cluster
            for cluster, same, ok in zip(clusters, equal, decision.sound, strict=True)
        ]
    plain = dataclasses.replace(decision, clusters=clusters, sound=[None] * len(clusters))
    first = next(iter(plain.vote_shares()), -1)
    return one_per_group(dataclasses.replace(plain, majority_chain=first).winners())


@as_filter(remedy="Raise sampling.max_new_tokens")
def majority(decisions: Iterable[Decision], context: Context) -> PseudoLabels:
    """LMSI (Huang et al. 2022): keeps the chains of every question's most frequent answer."""
    return PseudoLabels([*map(_majority_chains, decisions)])


@as_filter(uses_threshold=True, remedy="Raise gate.max_entropy")
def thinned(decisions: Iterable[Decision], context: Context) -> PseudoLabels:
    """The `random` control: `majority` on as many random questions as the entropy gate keeps."""
    found = [(_majority_chains(decision), bool(decision.kept)) for decision in decisions]
    groups, size = [each for each, _ in found if each], sum(kept for _, kept in found)
    return PseudoLabels(random.Random(context.seed).sample(groups, min(size, len(groups))))


def chains_reaching(
    decision: Decision, is_wanted: Callable[[str], bool | None]
) -> list[TrainingExample]:
    """Returns the usable chains that give a wanted answer or share a cluster with one that does.

    The vote plays no part, so neither does a chain's weight in it.
    """
    found = [i for i, each in enumerate(decision.answers) if each is not None and is_wanted(each)]
    joined = {member for chain in found for member in decision.members(chain)}
    clusters = [0 if chain in joined else -1 for chain in range(len(decision.chains))]
    one = dataclasses.replace(decision, clusters=clusters, majority_chain=-1, weights=None)
    return one.examples(min(joined.intersection(found))) if joined else []


@as_filter(needs_gold=True, remedy="It needs gold answers in the pool, and chains that reach them")
def gold(decisions: Iterable[Decision], context: Context) -> PseudoLabels:
    """The `gold` control: keeps a question's own chain, or else the sampled ones that are right."""

    def kept(decision: Decision) -> list[TrainingExample]:
        if decision.question.chain and decision.question.answer:
            return [TrainingExample(context.task.with_answer_line(decision.question))]
        return chains_reaching(decision, decision.is_right)

    return PseudoLabels([one_per_group(kept(decision)) for decision in decisions])


def _majority_share(decision: Decision, context: Context) -> float:
    """Returns the majority's vote share. A tie or a single vote gets -1, below every threshold."""
    shares = decision.vote_shares(context.method.confidence_temperature)
    return shares[decision.majority_chain] + _ROUNDING if decision.clear else -1.0


def is_confident(decision: Decision, context: Context) -> bool:
    """Returns whether the majority answer has at least `train.threshold` of the votes."""
    return _majority_share(decision, context) >= context.method.threshold


@as_filter()
def confident(decisions: Iterable[Decision], context: Context) -> PseudoLabels:
    """Pseudo-Label (Lee 2013): keeps the majority's chains if its share reaches the threshold."""
    return PseudoLabels([one_per_group(d.winners()) for d in decisions if is_confident(d, context)])


@as_filter(needs_second_answer=True, remedy="Lower train.threshold, or add labeled examples")
def agreed(decisions: Iterable[Decision], context: Context) -> PseudoLabels:
    """Tri-training (Zhou and Li 2005): keeps the chains that reach a second model's answer.

    That answer needs `train.threshold` of the votes. Among a few classes the two models would often
    agree by chance, so there it also needs more than half.
    """
    task, method = context.task, context.method

    def kept(decision: Decision) -> list[TrainingExample]:
        if (second := context.second_answer(decision.question)) is None:
            return []
        for chain, share in decision.vote_shares(method.confidence_temperature).items():
            is_enough = share + _ROUNDING >= method.threshold and (share > 0.5 or not task.classes)
            answers = (decision.answers[member] for member in decision.members(chain))
            if is_enough and any(each and task.equivalent(each, second) for each in answers):
                return decision.examples(chain)
        return []

    return PseudoLabels([one_per_group(kept(decision)) for decision in decisions])


@as_filter()
def curriculum(decisions: Iterable[Decision], context: Context) -> PseudoLabels:
    """FlexMatch (Zhang et al. 2021): a class with few confident questions has a lower threshold.

    That is `threshold * b / (2 - b)`. A class's progress `b` is its number of confident questions,
    divided by the most that any class has or by the number that are not yet confident.
    """
    threshold, clear, shares, unsure = context.method.threshold, [], [], 0
    for decision in decisions:
        unsure += (share := _majority_share(decision, context)) < threshold
        if decision.clear:
            clear.append(decision)
            shares.append(share)
    rows = list(zip(clear, shares, _classes(clear, context), strict=True))
    learned = collections.Counter(name for _, share, name in rows if share >= threshold)
    most = max([unsure, *learned.values()])
    progress = {name: learned[name] / most for name in sorted({name for *_, name in rows})}
    thresholds = {name: threshold * b / (2 - b) for name, b in progress.items()}
    passed = [one_per_group(d.winners()) for d, share, name in rows if share >= thresholds[name]]
    return PseudoLabels(passed, statistics={"thresholds": thresholds})


def _classes(decisions: Sequence[Decision], context: Context) -> list[str]:
    """Returns each question's class: its answer or, for open answers, a cluster of its text."""
    if not decisions or context.task.classes:
        return [str(decision.majority) for decision in decisions]
    vectors = Embedder([decision.question.text for decision in decisions]).corpus
    return list(map(str, k_means(vectors, _QUESTION_CLUSTERS, context.seed)[0]))


@as_filter("margins", needs_classes=True)
def debiased(decisions: Iterable[Decision], context: Context) -> PseudoLabels:
    """DebiasPL (Wang et al. 2022): a vote counts for less, the more often its class is predicted.

    A class's share is multiplied by `prior ** -0.4`, and the shares are normalized again.
    """
    decisions, temperature = list(decisions), context.method.confidence_temperature
    now = _class_shares(decisions, context)
    before = context.statistics.get("prior", now)
    prior = {c: _MOMENTUM * before.get(c, now[c]) + (1 - _MOMENTUM) * now[c] for c in now}
    margins = {c: _DEBIAS * math.log(q * len(prior)) for c, q in prior.items()}

    def groups(decision: Decision) -> list[Group]:
        shares = decision.vote_shares(temperature)
        scores = {i: s * math.exp(-margins[str(decision.answers[i])]) for i, s in shares.items()}
        total = sum(scores.values()) + 1 - sum(shares.values())
        best = max(scores, key=scores.__getitem__, default=-1)
        sure = best >= 0 and scores[best] / total + _ROUNDING >= context.method.threshold
        agreed = sure and sum(decision.weight(i) > 0 for i in decision.members(best)) > 1
        return one_per_group(decision.examples(best)) if agreed else []

    return PseudoLabels([*map(groups, decisions)], statistics={"prior": prior}, margins=margins)


def _class_shares(decisions: Sequence[Decision], context: Context) -> dict[str, float]:
    """Returns each class's mean vote share, as if one more question had split its votes evenly."""
    seen: dict[str, list[float]] = collections.defaultdict(list)
    for decision in decisions:
        for name in context.task.classes(decision.question) if context.task.classes else ():
            seen.setdefault(name, [])
        for chain, share in decision.vote_shares().items():
            seen[str(decision.answers[chain])].append(share)
    total = 1 + sum(map(math.fsum, seen.values()))
    return {name: (math.fsum(seen[name]) + 1 / len(seen)) / total for name in sorted(seen)}
