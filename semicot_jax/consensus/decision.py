"""`Decision`, which records what a question's chains say, and `decide`, which computes it."""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

from semicot_jax.answers import Task, guard
from semicot_jax.answers.units import spelled
from semicot_jax.answers.votes import Veto, Votes, read_votes
from semicot_jax.consensus.confidence import confidence, most_confident, vote_weights
from semicot_jax.consensus.gate import ROUNDING, Reason, gate_all
from semicot_jax.consensus.ranking import ChainQuality, rank
from semicot_jax.consensus.stopping import EntropyBounds, entropy_bounds
from semicot_jax.consensus.task_errors import TaskErrors
from semicot_jax.errors import UserError
from semicot_jax.records import Chain, EarlyStop, Question, Sampled, TrainingExample
from semicot_jax.runtime.workers import parallel_map
from semicot_jax.settings import Gate

Item = TypeVar("Item")
Voted = list[tuple[Sampled, Votes]]
Judge = Callable[[Voted], Voted]  # merges the clusters whose answers mean the same

PLAIN_VOTE = Gate(audit="off")  # for reading a majority answer. A user's verifier still applies.

_CHUNK = 64  # the number of questions that a process reads at once
_CHUNKS_WITHOUT_WORKERS = 16  # workers start only after these, since starting them takes time
_JUDGED = 2048  # the number of questions whose answers a judge is asked about at once


@dataclasses.dataclass(frozen=True)
class Decision:
    """What the chains of one question say, and whether the gate accepts the question.

    A chain is referred to by its index in `chains`. Only `question` can hold a gold answer.

    Attributes:
        question: The question.
        chains: Its sampled chains.
        task: The task by which the answers were read.
        answers: Each chain's answer, or None if it has none or was vetoed. `answers.unit_of` gives
            its unit.
        sound: Whether each chain's steps are right, or None where the audit checked nothing.
        clusters: Each chain's cluster id. Chains with equal answers share one, and a chain with no
            vote has -1.
        entropy: The normalized entropy of the clusters, from 0 to 1. After a lossless early stop,
            it is the bound that settled the decision.
        majority_chain: The first chain of a largest cluster, or -1 if no chain voted.
        reason: Why the gate accepted or rejected the question.
        early_stop: The early stop that left the question with fewer than K chains, if any.
        bounds: After a lossless early stop, the range of the entropy that all K chains could have.
        other_types: The type of each answer that has no vote because it is not the task's.
        copies: The number of greedy copies that were left out of `chains`.
        weights: The weight of each chain's vote under `gate.signal`, or None if all are equal. A
            chain with the weight 0 is too unsure to vote or to be kept.
        vetoes: The answer of each chain that a user's verifier vetoed, and its reason.
        failures: The error of each chain on which a user's task raised one.
    """

    question: Question
    chains: tuple[Chain, ...]
    task: Task = dataclasses.field(repr=False, compare=False)
    answers: list[str | None]
    sound: list[bool | None]
    clusters: list[int]
    entropy: float
    majority_chain: int
    reason: Reason
    early_stop: EarlyStop | None = None
    bounds: EntropyBounds | None = None
    other_types: tuple[str, ...] = ()
    copies: int = 0
    weights: Sequence[float] | None = None
    vetoes: Mapping[int, Veto] = dataclasses.field(default_factory=dict)
    failures: Mapping[int, guard.Failure] = dataclasses.field(default_factory=dict)

    @property
    def accepted(self) -> bool:
        """Whether the gate accepts the question."""
        return self.reason == Reason.ACCEPTED

    @property
    def clear(self) -> bool:
        """Whether one answer leads, with two or more votes. Every threshold needs that."""
        return self.reason in (Reason.ACCEPTED, Reason.HIGH_ENTROPY)

    @functools.cached_property
    def majority(self) -> str | None:
        """The most voted answer, in its most frequent wording. In a tie, it is the first one."""
        if self.majority_chain < 0:
            return None
        answers = [self.answers[member] for member in self.members(self.majority_chain)]
        wordings = [*map(spelled, answers)]
        return answers[wordings.index(max(dict.fromkeys(wordings), key=wordings.count))]

    def members(self, chain: int) -> list[int]:
        """Returns the chains in the cluster of `chain`."""
        return [
            i for i, cluster in enumerate(self.clusters) if cluster == self.clusters[chain] >= 0
        ]

    def is_barred(self, chain: int) -> bool:
        """Returns whether a user's task vetoed a chain or failed on it, so it is no example."""
        return chain in self.vetoes or chain in self.failures

    def weight(self, chain: int) -> float:
        """Returns the weight of a chain's vote."""
        return self.weights[chain] if self.weights else 1

    def vote_shares(self, temperature: float = 1.0) -> dict[int, float]:
        """Returns each cluster's share of the votes by its first chain, the largest share first.

        A cluster's share is proportional to its votes' weight to the power of 1 / `temperature`. A
        chain with no vote takes the share of a cluster of one, and is not listed.
        """
        firsts: dict[int, int] = {}
        votes: dict[int, float] = collections.defaultdict(float)
        for chain, cluster in enumerate(self.clusters):
            if weight := self.weight(chain):
                votes[firsts.setdefault(cluster, chain) if cluster >= 0 else chain] += weight
        most = max(votes.values(), default=1)
        powers = {chain: (size / most) ** (1 / temperature) for chain, size in votes.items()}
        listed = sorted(firsts.values(), key=lambda chain: -votes[chain])
        total = sum(powers.values())
        return {chain: powers[chain] / total for chain in listed}

    def passes(self, max_entropy: float) -> bool | None:
        """Returns whether a threshold accepts the question, or None if that needs more chains."""
        if self.bounds:
            return self.bounds.passes(max_entropy)
        return self.clear and self.entropy <= max_entropy + ROUNDING

    @functools.cached_property
    def _gold(self) -> str | None:
        return self.task.read_gold(self.question)

    def is_right(self, answer: str | None) -> bool | None:
        """Returns whether `answer` matches the gold answer, or None if the question has none."""
        return None if self._gold is None else self.task.is_right(answer, self._gold)

    def count_errors(self, errors: TaskErrors) -> None:
        """Adds the chains to a count of a user's errors, with any error in scoring an answer."""
        if self.task.own_fields:
            answered = [a is not None or i in self.vetoes for i, a in enumerate(self.answers)]
            errors.add(self.question, answered, {**self.failures, **self._scoring_failures})

    @functools.cached_property
    def _scoring_failures(self) -> dict[int, guard.Failure]:
        """These stay apart from `failures`, since no gold answer may decide what is learned."""
        found: dict[str | None, list[guard.Failure]] = {}
        if isinstance(self.task.matches_gold, guard.Guarded):
            for answer in set(self.answers) - {None}:
                with guard.noting() as found[answer]:
                    self.is_right(answer)
        return {i: found[a][0] for i, a in enumerate(self.answers) if found.get(a)}

    @functools.cached_property
    def kept(self) -> list[TrainingExample]:
        """The chains that the gate keeps, the best first. A rejected question has none."""
        return self.winners() if self.accepted else []

    def winners(self) -> list[TrainingExample]:
        """Returns the usable chains of the majority answer, even if the gate rejects it."""
        return self.examples(self.majority_chain) if self.majority_chain >= 0 else []

    def worked(self, chain: int) -> Question:
        """Returns the question as a worked example, with the text and the answer of `chain`."""
        text = self.task.own_part(self.chains[chain].text, self.question).strip()
        return dataclasses.replace(self.question, answer=self.answers[chain], chain=text)

    def examples(self, chain: int) -> list[TrainingExample]:
        """Returns the usable chains in the cluster of `chain`, the best first.

        A chain is usable unless it was cut off, has a wrong step, has the weight 0 or repeats
        another's text.
        """
        usable = [
            member
            for member in self.members(chain)
            if not self.chains[member].truncated and self.sound[member] is not False
            if self.weight(member)
        ]
        found: dict[str, ChainQuality] = {}
        for member in sorted(usable, key=lambda member: self.chains[member].followed_up):
            each = self.chains[member]
            text = self.task.own_part(each.text, self.question).strip()
            merits = bool(self.sound[member]), not each.followed_up, confidence(each.logprobs)
            found.setdefault(text, ChainQuality(text, *merits))
        chains = list(found.values())
        answer = self.majority if chain == self.majority_chain else self.answers[chain]
        solved = functools.partial(dataclasses.replace, self.question, answer=answer)
        return [TrainingExample(solved(chain=chains[i].text), order=i) for i in rank(chains)]


def decide(
    pool: Iterable[Sampled], task: Task, gate: Gate, judge: Judge | None = None
) -> Iterator[Decision]:
    """Reads, audits and clusters each question's answers, and applies the gate.

    It streams the decisions in the pool's order, and reads a large pool in worker processes. At
    the end, it reports the chains on which a user's task raised an error.
    """
    errors = TaskErrors()
    reader = functools.partial(read_votes, task=task, audit=gate.audit)
    chunks = parallel_map(reader, _in_chunks(pool, _CHUNK), _CHUNKS_WITHOUT_WORKERS)
    voted: Iterable[Voted] = (list(zip(*chunk, strict=True)) for chunk in chunks)
    if judge:
        voted = map(judge, _in_chunks(itertools.chain.from_iterable(voted), _JUDGED))
    for chunk in voted:
        weights = None if gate.signal == "entropy" else [_weights(*each, gate) for each in chunk]
        verdicts = gate_all([votes.clusters for _, votes in chunk], gate.threshold, weights)
        for place, ((sampled, votes), verdict) in enumerate(zip(chunk, verdicts, strict=True)):
            stop = sampled.early_stop
            decision = Decision(
                sampled.question,
                sampled.chains,
                task,
                votes.answers,
                votes.sound,
                votes.clusters,
                *verdict,
                stop,
                other_types=votes.other_types,
                copies=sampled.copies,
                weights=weights[place] if weights else None,
                vetoes=votes.vetoes,
                failures=votes.failures,
            )
            if stop and stop.rule == "lossless":
                decision = _as_with_all_chains(decision, stop.undrawn, gate)
            if decision.vetoes and decision.reason == Reason.NO_ANSWER:
                decision = dataclasses.replace(decision, reason=Reason.VETOED)
            decision.count_errors(errors)
            yield decision
    errors.report(task.errors_so_far)


def _in_chunks(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    items = iter(items)
    return iter(lambda: list(itertools.islice(items, size)), [])


def _weights(sampled: Sampled, votes: Votes, gate: Gate) -> Sequence[float]:
    """Returns the weight of each chain's vote under `gate.signal`."""
    answered = zip(sampled.chains, votes.answers, strict=True)
    if any(answer is not None and not chain.logprobs for chain, answer in answered):
        raise UserError(
            f"{sampled.question.origin}: gate.signal={gate.signal} needs each chain's 'logprobs'. "
            "Add them, or set gate.signal=entropy."
        )
    logprobs = [chain.logprobs for chain in sampled.chains]
    if gate.signal == "likelihood":
        return vote_weights(logprobs)
    return most_confident(vote_weights(logprobs, gate.window), votes.clusters, gate.top_share)


def _as_with_all_chains(decision: Decision, undrawn: int, gate: Gate) -> Decision:
    """Returns the decision that all K chains would give, for a question that stopped early."""
    if not gate.counts_votes:
        raise UserError(
            f"{decision.question.origin}: its chains were stopped early by their count, but this "
            "gate needs all of them. Run their job again with sampling.early_stop=off."
        )
    bounds = entropy_bounds(decision.clusters, undrawn)
    spread = bounds.can_win and decision.reason != Reason.NO_ANSWER
    entropy, reason = bounds.lowest, Reason.HIGH_ENTROPY if spread else decision.reason
    if (passes := bounds.passes(gate.threshold)) is not False:
        entropy, reason = bounds.highest, Reason.ACCEPTED if passes else Reason.UNDECIDED
    return dataclasses.replace(decision, entropy=entropy, reason=reason, bounds=bounds)
