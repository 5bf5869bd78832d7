"""Gates that also keep chains which lost the vote, with a value for the loss to tell them by."""

import dataclasses
import itertools
import statistics
from collections.abc import Callable, Iterable, Sequence

from semicot_jax.consensus.confidence import confidence
from semicot_jax.records import Kept, Question
from semicot_jax.workflows.methods.confidence import is_confident
from semicot_jax.workflows.methods.lessons import Context, Gated, Lesson, singly, vote_shares
from semicot_jax.workflows.steps.examples import with_answer_line
from semicot_jax.workflows.steps.gating import Decision

_UNLIKELY = 0.05
_SPREAD = 0.05


def _whole(decision: Decision, chains: Iterable[int]) -> list[int]:
    return [chain for chain in chains if not decision.chains[chain].truncated]


def _shares(decision: Decision) -> list[float]:
    """Of each chain's answer; 0 without one."""
    return [len(decision.members(i)) / len(decision.chains) for i in range(len(decision.chains))]


def _losers(decision: Decision, temperature: float = 1.0) -> list[tuple[int, float]]:
    """A whole chain of each other answer with that answer's share, the least voted first."""
    return [
        (chain, share)
        for first, share in reversed(vote_shares(decision, temperature).items())
        for chain in _whole(decision, decision.members(first))[:1]
        if first != decision.leader
    ]


def any_chain(decisions: Iterable[Decision], context: Context) -> Gated:
    """Text to be consistent on, right or wrong. The value is its answer's vote share."""

    def lesson(decision: Decision) -> Lesson:
        shares = _shares(decision)
        whole = _whole(decision, range(len(shares)))
        return singly(Kept(decision.worked(chain), value=shares[chain]) for chain in whole)

    return Gated.of(map(lesson, decisions))


def certain(decisions: Iterable[Decision], context: Context) -> Gated:
    """UPS: a confident answer whose chains are about equally sure, and answers with few votes."""

    def lesson(decision: Decision) -> Lesson:
        losers = _losers(decision, context.method.confidence_temperature)
        against = [Kept(decision.worked(i), value=-1) for i, share in losers if share < _UNLIKELY]
        winners = []
        if is_confident(decision, context):
            sure = [
                confidence(decision.chains[i].logprobs) for i in decision.members(decision.leader)
            ]
            winners = decision.winners() if statistics.pstdev(sure) < _SPREAD else []
        return _in_turn(winners, against)

    return Gated.of(map(lesson, decisions))


def _in_turn(first: Sequence[Kept], second: Sequence[Kept]) -> Lesson:
    """Each bundle has one of each, if there are any."""
    sides = [side for side in (first, second) if side]
    return list(
        itertools.islice(
            zip(*map(itertools.cycle, sides), strict=True), max(len(first), len(second))
        )
    )


def preference(decisions: Iterable[Decision], context: Context) -> Gated:
    """ScPO: the most against the least voted answer, weighted by the gap between their shares."""

    def lesson(decision: Decision) -> Lesson:
        if not (is_confident(decision, context) and (losers := _losers(decision))):
            return []
        loser, share = losers[0]
        weight = vote_shares(decision)[decision.leader] - share
        rejected = Kept(decision.worked(loser), weight=weight, value=-1)
        chosen = singly(decision.winners(), weight=weight, value=1) if weight > 0 else []
        return [(*bundle, rejected) for bundle in chosen]

    return Gated.of(map(lesson, decisions))


def _advantaged(reward: Callable[[Decision], Sequence[float]], decision: Decision) -> Lesson:
    """Pairs of a chain above the group's mean and one below, which stand in for all K."""
    rewards = reward(decision)
    if len(set(rewards)) < 2:
        return []
    mean, spread = statistics.fmean(rewards), statistics.pstdev(rewards)
    sides = []
    for sign in (1, -1):
        chains = _whole(decision, (i for i, each in enumerate(rewards) if sign * (each - mean) > 0))
        weight = 2 * len(chains) / len(rewards)
        sides.append(
            [Kept(decision.worked(i), 0, weight, (rewards[i] - mean) / spread) for i in chains]
        )
    return _in_turn(*sides)


def majority_reward(decisions: Iterable[Decision], context: Context) -> Gated:
    """TTRL."""

    def agrees(decision: Decision) -> list[float]:
        return [
            float(cluster == decision.clusters[decision.leader]) for cluster in decision.clusters
        ]

    return Gated.of(_advantaged(agrees, decision) for decision in decisions if decision.clear)


def share_reward(decisions: Iterable[Decision], context: Context) -> Gated:
    """EMPO."""
    return Gated.of(_advantaged(_shares, decision) for decision in decisions)


def graph(decisions: Iterable[Decision], context: Context) -> Gated:
    """Up to two chains of the winning answer, with the value 0, and one of another answer."""

    def lesson(decision: Decision) -> Lesson:
        others = [Kept(decision.worked(chain), value=1) for chain, _ in _losers(decision)[-1:]]
        winners = decision.winners()
        return [(*winners[first : first + 2], *others) for first in range(0, len(winners), 2)]

    return Gated.of(lesson(decision) for decision in decisions if is_confident(decision, context))


def two_tasks(decisions: Iterable[Decision], context: Context) -> Gated:
    """MS2MPS: the bare answer learns the chains' vote, and the chains that agree with it are kept.

    The teacher has not learned to give a bare answer, so in its round the vote labels both.
    """

    def bare(example: Question) -> Kept:
        return Kept(
            with_answer_line(dataclasses.replace(example, chain=""), context.kind), direct=True
        )

    def lesson(decision: Decision, direct: Decision | None) -> Lesson:
        voted = decision.winners() if is_confident(decision, context) else []
        chains = voted
        if direct:
            agreed = direct.majority is not None and direct.majority in decision.answers
            chains = decision.examples(decision.answers.index(direct.majority)) if agreed else []
        return _in_turn(chains, [bare(kept.example) for kept in voted[:1]])

    replies = itertools.repeat(None) if context.direct is None else context.direct
    return Gated.of(map(lesson, decisions, replies), labeled=[*map(bare, context.labeled)])
