"""From chains to decisions: read answers, cluster and gate."""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from semicot_jax import answers
from semicot_jax.answers.votes import Votes, read_votes
from semicot_jax.consensus.confidence import confidence, vote_weights
from semicot_jax.consensus.gate import ROUNDING, STRICT, Reason, gate_all
from semicot_jax.consensus.ranking import Contender, rank
from semicot_jax.consensus.stopping import Outlook, outlook
from semicot_jax.errors import UserError
from semicot_jax.records import AnswerType, Chain, EarlyStop, Kept, Question, Sampled
from semicot_jax.runtime.workers import parallel_map
from semicot_jax.settings import Gate

Item = TypeVar("Item")
Read = list[tuple[Sampled, Votes]]
Judge = Callable[[Read], Read]  # joins the clusters that mean the same

_CHUNK = 64  # questions that a process reads at once
_ALONE = 16  # chunks that take less time than starting more processes
_JUDGED = 2048  # questions whose answers a judge is asked about at once


@dataclasses.dataclass(frozen=True)
class Decision:
    """What the chains of one question say. No field but `question` depends on gold."""

    question: Question
    chains: tuple[Chain, ...]
    kind: AnswerType
    answers: list[str | None]
    sound: list[bool | None]  # by the step audit; None where it checked nothing
    clusters: list[int]
    entropy: float
    leader: int  # the first chain of a largest cluster, or -1
    reason: Reason
    early_stop: EarlyStop | None = None
    outlook: Outlook | None = None  # after a lossless stop; `entropy` is its deciding bound

    @property
    def accepted(self) -> bool:
        return self.reason == Reason.ACCEPTED

    @property
    def clear(self) -> bool:
        """Whether some threshold accepts it."""
        return self.reason in (Reason.ACCEPTED, Reason.HIGH_ENTROPY)

    @functools.cached_property
    def majority(self) -> str | None:
        """The most voted answer, in its most frequent wording; of tied ones, the first drawn."""
        if self.leader < 0:
            return None
        wordings = [self.answers[member] for member in self.members(self.leader)]
        return collections.Counter(wordings).most_common(1)[0][0]

    def members(self, chain: int) -> list[int]:
        """The chains in the cluster of `chain`."""
        return [
            i for i, cluster in enumerate(self.clusters) if cluster == self.clusters[chain] >= 0
        ]

    def passes(self, max_entropy: float) -> bool | None:
        """None where that would take chains that were not drawn."""
        if self.outlook:
            return self.outlook.passes(max_entropy)
        return self.clear and self.entropy <= max_entropy + ROUNDING

    @functools.cached_property
    def _gold(self) -> str | None:
        return answers.read_gold(self.question, self.kind)

    def is_right(self, answer: str | None) -> bool | None:
        """By the gold answer, if there is one."""
        return None if self._gold is None else answers.matches_gold(answer, self._gold, self.kind)

    @functools.cached_property
    def kept(self) -> list[Kept]:
        """The chains that the gate keeps, the best first."""
        return self.winners() if self.accepted else []

    def winners(self) -> list[Kept]:
        return self.examples(self.leader) if self.leader >= 0 else []

    def worked(self, chain: int) -> Question:
        """The question with that chain, up to any next question, and its answer."""
        text = answers.own_part(self.chains[chain].text, self.question, self.kind).strip()
        return dataclasses.replace(self.question, answer=self.answers[chain], chain=text)

    def examples(self, chain: int) -> list[Kept]:
        """The different whole chains in the cluster of `chain` with no wrong equation, ranked."""
        usable = [
            member
            for member in self.members(chain)
            if not self.chains[member].truncated and self.sound[member] is not False
        ]
        found: dict[str, Contender] = {}
        for member in sorted(usable, key=lambda member: self.chains[member].followed_up):
            drawn = self.chains[member]
            text = answers.own_part(drawn.text, self.question, self.kind).strip()
            merits = bool(self.sound[member]), not drawn.followed_up, confidence(drawn.logprobs)
            found.setdefault(text, Contender(text, *merits))
        contenders = list(found.values())
        answer = self.majority if chain == self.leader else self.answers[chain]
        solved = functools.partial(dataclasses.replace, self.question, answer=answer)
        return [Kept(solved(chain=contenders[place].text), place) for place in rank(contenders)]


def max_entropy(gate: Gate) -> float:
    return STRICT if gate.max_entropy is None else gate.max_entropy


def decide(
    pool: Iterable[Sampled], kind: AnswerType, gate: Gate, judge: Judge | None = None
) -> Iterator[Decision]:
    reader = functools.partial(read_votes, kind=kind, audit=gate.audit)
    chunks = parallel_map(reader, _in_chunks(pool, _CHUNK), _ALONE)
    read: Iterable[Read] = (list(zip(*chunk, strict=True)) for chunk in chunks)
    if judge:
        read = map(judge, _in_chunks(itertools.chain.from_iterable(read), _JUDGED))
    for chunk in read:
        weights = None if gate.signal == "entropy" else [_weights(s, gate) for s, _ in chunk]
        verdicts = gate_all([votes.clusters for _, votes in chunk], max_entropy(gate), weights)
        for (sampled, found), verdict in zip(chunk, verdicts, strict=True):
            stop = sampled.early_stop
            decision = Decision(sampled.question, sampled.chains, kind, *found, *verdict, stop)
            if stop and stop.rule == "lossless":
                decision = _of_all_chains(decision, stop.undrawn, gate)
            yield decision


def _in_chunks(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    items = iter(items)
    return iter(lambda: list(itertools.islice(items, size)), [])


def _weights(sampled: Sampled, gate: Gate) -> Sequence[float]:
    if any(chain.text.strip() and not chain.logprobs for chain in sampled.chains):
        raise UserError(
            f"{sampled.question.origin}: gate.signal={gate.signal} needs each chain's 'logprobs'. "
            "Add them, or set gate.signal=entropy."
        )
    window = gate.window if gate.signal == "deepconf" else None
    return vote_weights([chain.logprobs for chain in sampled.chains], window)


def _of_all_chains(decision: Decision, undrawn: int, gate: Gate) -> Decision:
    """The decision that all K chains would give."""
    if not gate.counts_votes:
        raise UserError(
            f"{decision.question.origin}: its chains were stopped early by their count, but this "
            "gate needs all of them. Run their job again with sampling.early_stop=off."
        )
    ahead = outlook(decision.clusters, undrawn)
    spread = ahead.can_win and decision.reason != Reason.NO_ANSWER
    entropy, reason = ahead.lowest, Reason.HIGH_ENTROPY if spread else decision.reason
    if (passes := ahead.passes(max_entropy(gate))) is not False:
        entropy, reason = ahead.highest, Reason.ACCEPTED if passes else Reason.UNDECIDED
    return dataclasses.replace(decision, entropy=entropy, reason=reason, outlook=ahead)
