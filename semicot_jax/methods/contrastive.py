"""Filters that also keep chains which lost the vote. A chain's `value` tells the loss its role."""

import dataclasses
import itertools
import statistics
from collections.abc import Iterable, Sequence

from semicot_jax.consensus.confidence import confidence
from semicot_jax.consensus.decision import Decision
from semicot_jax.methods.filters import chains_reaching, is_confident
from semicot_jax.methods.pseudo_labels import Context, Group, PseudoLabels, as_filter, one_per_group
from semicot_jax.records import Question, TrainingExample

_UNLIKELY = 0.05  # the vote share below which UPS learns an answer as wrong
_SPREAD = 0.05  # the deviation of the chains' confidences below which UPS is certain
_MUST_DISAGREE = "Chains must disagree: raise sampling.temperature"


def _finished(decision: Decision, chains: Iterable[int]) -> list[int]:
    """Returns those of the chains that were not cut off."""
    return [chain for chain in chains if not decision.chains[chain].truncated]


def _chain_shares(decision: Decision) -> list[float]:
    """Returns the vote share of each chain's answer, which is 0 for a chain with no vote."""
    chains = range(len(decision.chains))
    total = sum(map(decision.weight, chains))
    return [sum(map(decision.weight, decision.members(i))) / total for i in chains]


def _losers(decision: Decision, temperature: float = 1.0) -> list[tuple[int, float]]:
    """Returns a chain of each losing answer with that answer's share, the least voted first."""
    return [
        (chain, share)
        for first, share in reversed(decision.vote_shares(temperature).items())
        for chain in _finished(decision, decision.members(first))[:1]
        if first != decision.majority_chain
    ]


def _paired(first: Sequence[TrainingExample], second: Sequence[TrainingExample]) -> list[Group]:
    """Pairs two lists, repeating the shorter. If one is empty, the other's chains stand alone."""
    cycles = [itertools.cycle(side) for side in (first, second) if side]
    return list(itertools.islice(zip(*cycles, strict=True), max(len(first), len(second))))


@as_filter("shares", remedy="Raise sampling.max_new_tokens")
def any_chain(decisions: Iterable[Decision], context: Context) -> PseudoLabels:
    """Keeps every finished chain, for a consistency loss. Its value is its answer's vote share.

    A chain that a user's task vetoed, or failed on, is not kept.
    """

    def groups(decision: Decision) -> list[Group]:
        shares = _chain_shares(decision)
        chains = _finished(decision, (i for i in range(len(shares)) if not decision.is_barred(i)))
        return [(TrainingExample(decision.worked(i), value=shares[i]),) for i in chains]

    return PseudoLabels([*map(groups, decisions)])


@as_filter("negatives", needs_logprobs=True)
def certain(decisions: Iterable[Decision], context: Context) -> PseudoLabels:
    """UPS (Rizve et al. 2021): keeps a confident answer whose chains are about equally sure.

    A chain of each answer with very few votes is kept as a negative, with the value -1.
    """

    def groups(decision: Decision) -> list[Group]:
        losers = _losers(decision, context.method.confidence_temperature)
        wrong = [TrainingExample(decision.worked(i), value=-1) for i, s in losers if s < _UNLIKELY]
        winners = []
        if is_confident(decision, context):
            members = decision.members(decision.majority_chain)
            spread = statistics.pstdev(confidence(decision.chains[i].logprobs) for i in members)
            winners = decision.winners() if spread < _SPREAD else []
        return _paired(winners, wrong)

    return PseudoLabels([*map(groups, decisions)])


@as_filter(
    "pairs", remedy="Lower train.threshold or, if chains never disagree, raise sampling.temperature"
)
def preference(decisions: Iterable[Decision], context: Context) -> PseudoLabels:
    """ScPO (Prasad et al. 2024): pairs the most voted answer (value 1) with the least voted (-1).

    A pair's weight is the difference between the two answers' vote shares.
    """

    def groups(decision: Decision) -> list[Group]:
        if not (is_confident(decision, context) and (losers := _losers(decision))):
            return []
        loser, share = losers[0]
        weight = decision.vote_shares()[decision.majority_chain] - share
        rejected = TrainingExample(decision.worked(loser), weight=weight, value=-1)
        chosen = one_per_group(decision.winners(), weight=weight, value=1) if weight > 0 else []
        return [(*group, rejected) for group in chosen]

    return PseudoLabels([*map(groups, decisions)])


def _with_advantages(decision: Decision, rewards: Sequence[float]) -> list[Group]:
    """Pairs a chain whose reward is above the question's mean with one whose reward is below it.

    A chain's value is its advantage, (reward - mean) / deviation. The weights make each pair stand
    in for all K chains. A chain that was cut off counts like any other, so one without an answer is
    penalized.
    """
    if len(set(rewards)) < 2:
        return []
    mean, spread = statistics.fmean(rewards), statistics.pstdev(rewards)
    values, sides = [(reward - mean) / spread for reward in rewards], []
    for sign in (1, -1):
        chains = [
            TrainingExample(decision.worked(i), value=value, cut=decision.chains[i].truncated)
            for i, value in enumerate(values)
            if sign * value > 0
        ]
        chains = [each for each in chains if each.question.chain or not each.cut]  # has a token
        weight = 2 * len(chains) / len(rewards)
        sides.append([dataclasses.replace(each, weight=weight) for each in chains])
    return _paired(*sides)


@as_filter("advantages", remedy=_MUST_DISAGREE)
def majority_reward(decisions: Iterable[Decision], context: Context) -> PseudoLabels:
    """TTRL (Zuo et al. 2025): a chain's reward is 1 if it agrees with the majority, and else 0."""

    def rewards(decision: Decision) -> list[float]:
        winning = decision.clusters[decision.majority_chain]
        return [float(cluster == winning) for cluster in decision.clusters]

    return PseudoLabels([_with_advantages(d, rewards(d)) for d in decisions if d.clear])


@as_filter("advantages", remedy=_MUST_DISAGREE)
def share_reward(decisions: Iterable[Decision], context: Context) -> PseudoLabels:
    """EMPO (Zhang et al. 2025): a chain's reward is its answer's vote share."""
    return PseudoLabels([_with_advantages(d, _chain_shares(d)) for d in decisions])


@as_filter("clusters")
def graph(decisions: Iterable[Decision], context: Context) -> PseudoLabels:
    """Groups up to two chains of a confident answer (value 0) with one of the runner-up (1)."""

    def groups(decision: Decision) -> list[Group]:
        others = [TrainingExample(decision.worked(i), value=1) for i, _ in _losers(decision)[-1:]]
        winners = decision.winners()
        return [(*winners[first : first + 2], *others) for first in range(0, len(winners), 2)]

    return PseudoLabels([groups(d) for d in decisions if is_confident(d, context)])


@as_filter()
def two_tasks(decisions: Iterable[Decision], context: Context) -> PseudoLabels:
    """MS2MPS: answering directly and answering with a chain each provide the other's labels.

    The direct prompt learns the chains' vote, and the chains that reach the direct answer are kept.
    The teacher has not learned to answer directly, so in its round the vote labels both.
    """

    def answer_only(example: Question, answer: str | None) -> TrainingExample:
        bare = dataclasses.replace(example, chain=context.task.end_with_answer("", answer or ""))
        return TrainingExample(bare, answer_only=True)

    def groups(decision: Decision, direct: Decision | None) -> list[Group]:
        chains = voted = decision.winners() if is_confident(decision, context) else []
        if direct:
            reply, same = direct.majority, context.task.equivalent
            chains = chains_reaching(decision, lambda a: same(a, reply)) if reply else []
        return _paired(chains, [answer_only(k.question, k.question.answer) for k in voted[:1]])

    replies = itertools.repeat(None) if context.direct is None else context.direct
    labeled = [answer_only(each, context.task.read_gold(each)) for each in context.labeled]
    return PseudoLabels([*map(groups, decisions, replies)], labeled=labeled)
