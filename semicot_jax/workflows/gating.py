"""From chains to decisions: read answers, cluster, gate, and write down what was kept."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from etils import epath

from semicot_jax import answers
from semicot_jax.answers.votes import read_votes
from semicot_jax.consensus.gate import ROUNDING, STRICT, Reason, gate_all
from semicot_jax.consensus.stopping import Outlook, outlook
from semicot_jax.data import prompts
from semicot_jax.data.workdir import atomic, json_line
from semicot_jax.evaluation.scores import THRESHOLDS, GateTally, Seen
from semicot_jax.records import AnswerType, Chain, EarlyStop, Question, Sampled
from semicot_jax.runtime.workers import parallel_map
from semicot_jax.settings import Gate

_CHUNK = 64  # questions that a process reads at once
_ALONE = 16  # chunks that take less time than starting more processes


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
    def majority(self) -> str | None:
        """The most voted answer; of tied ones, the first drawn."""
        return self.answers[self.leader] if self.leader >= 0 else None

    def passes(self, max_entropy: float) -> bool | None:
        """None where that would take chains that were not drawn."""
        if self.outlook:
            return self.outlook.passes(max_entropy)
        clear = self.reason in (Reason.ACCEPTED, Reason.HIGH_ENTROPY)
        return clear and self.entropy <= max_entropy + ROUNDING

    def examples(self, chain: int | None = None) -> list[Question]:
        """The different whole chains in the cluster of the leader, or of `chain`, as examples.

        Chains with a wrong equation are left out. Those that stated their answer
        unasked come first.
        """
        chain = self.leader if chain is None else chain
        members = [
            member
            for member, cluster, sound in zip(self.chains, self.clusters, self.sound, strict=True)
            if cluster == self.clusters[chain] >= 0 and not member.truncated and sound is not False
        ]
        members.sort(key=lambda member: member.followed_up)
        own = (answers.own_part(member.text, self.question, self.kind) for member in members)
        texts = dict.fromkeys(text.strip() for text in own)
        return [
            dataclasses.replace(self.question, answer=self.answers[chain], chain=text)
            for text in texts
        ]


def max_entropy(gate: Gate) -> float:
    return STRICT if gate.max_entropy is None else gate.max_entropy


def decide(pool: Iterable[Sampled], kind: AnswerType, gate: Gate) -> Iterator[Decision]:
    lines = iter(pool)
    chunks = iter(lambda: list(itertools.islice(lines, _CHUNK)), [])
    reader = functools.partial(read_votes, kind=kind, audit=gate.audit)
    for chunk, read in parallel_map(reader, chunks, _ALONE):
        verdicts = gate_all([votes.clusters for votes in read], max_entropy(gate))
        for sampled, found, verdict in zip(chunk, read, verdicts, strict=True):
            stop = sampled.early_stop
            decision = Decision(sampled.question, sampled.chains, kind, *found, *verdict, stop)
            if stop and stop.rule == "lossless":
                decision = _of_all_chains(decision, stop.undrawn, gate)
            yield decision


def _of_all_chains(decision: Decision, undrawn: int, gate: Gate) -> Decision:
    """The decision that all K chains would give."""
    ahead = outlook(decision.clusters, undrawn)
    spread = ahead.can_win and decision.reason != Reason.NO_ANSWER
    entropy, reason = ahead.lowest, Reason.HIGH_ENTROPY if spread else decision.reason
    if (passes := ahead.passes(max_entropy(gate))) is not False:
        entropy, reason = ahead.highest, Reason.ACCEPTED if passes else Reason.UNDECIDED
    return dataclasses.replace(decision, entropy=entropy, reason=reason, outlook=ahead)


def score(decisions: Iterable[Decision], threshold: float) -> dict[str, Any]:
    """The gate's figures: the one use of the pool's gold answers."""
    tally = GateTally(threshold)
    for decision in decisions:
        kind = decision.kind
        gold = answers.read_gold(decision.question, kind)
        right = {
            answer: None if gold is None else answers.matches_gold(answer, gold, kind)
            for answer in {*decision.answers, None}
        }
        passes = {t: decision.passes(t) for t in (*THRESHOLDS, threshold)}
        tally.add_question(decision.reason.name.lower(), passes, right[decision.majority])
        chains = zip(decision.chains, decision.answers, decision.sound, strict=True)
        tally.add_chains(
            [Seen(right[a], a is None, chain.truncated, ok is False) for chain, a, ok in chains],
            decision.early_stop.undrawn if decision.early_stop else 0,
        )
    return tally.scores()


def record(decisions: Iterable[Decision], threshold: float, workdir: epath.Path) -> dict[str, Any]:
    """Writes `decisions.jsonl` and `selected.jsonl`, and returns the gate's figures."""
    with atomic(workdir / "decisions.jsonl") as log, atomic(workdir / "selected.jsonl") as kept:

        def written(decision: Decision) -> Decision:
            log.write(json_line(_decision_row(decision)))
            for example in decision.examples() if decision.accepted else ():
                kept.write(json_line(_selected_row(example, decision.entropy)))
            return decision

        return score(map(written, decisions), threshold)


def _decision_row(decision: Decision) -> dict[str, Any]:
    unknown = not decision.outlook.has_won if decision.outlook else decision.reason == Reason.TIE
    return {
        "id": decision.question.id,
        "answers": decision.answers,
        "entropy": round(decision.entropy, 6),
        "answer": None if unknown else decision.majority,
        "accepted": decision.accepted,
        "reason": decision.reason.name.lower(),
        "arithmetic_ok": decision.sound,
        **({"early_stop": dataclasses.asdict(decision.early_stop)} if decision.early_stop else {}),
    }


def _selected_row(example: Question, entropy: float) -> dict[str, Any]:
    return {
        "id": str(example.id),  # one type per column, or `datasets` cannot load the file
        "question": example.text,
        **({"choices": example.choices} if example.choices else {}),
        "answer": example.answer,
        "chain": example.chain,
        "entropy": round(entropy, 6),
        "messages": prompts.messages(example),
    }
