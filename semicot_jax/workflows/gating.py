"""From chains to decisions: read answers, cluster, gate, and write down what was kept."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from etils import epath

from semicot_jax import answers
from semicot_jax.consensus.gate import ROUNDING, STRICT, Reason, gate_all
from semicot_jax.data import prompts
from semicot_jax.data.workdir import atomic, json_line
from semicot_jax.evaluation.scores import THRESHOLDS, GateTally
from semicot_jax.records import AnswerType, Chain, Question, Sampled
from semicot_jax.settings import Settings

_CHUNK = 1024  # questions in memory at once


@dataclasses.dataclass(frozen=True)
class Decision:
    """What the chains of one question say. No field but `question` depends on gold."""

    question: Question
    chains: tuple[Chain, ...]
    kind: AnswerType
    answers: list[str | None]
    clusters: list[int]
    entropy: float
    leader: int  # the first chain of a largest cluster, or -1
    reason: Reason

    @property
    def accepted(self) -> bool:
        return self.reason == Reason.ACCEPTED

    @property
    def majority(self) -> str | None:
        """The most voted answer; of tied ones, the first drawn."""
        return self.answers[self.leader] if self.leader >= 0 else None

    def passes(self, max_entropy: float) -> bool:
        clear = self.reason in (Reason.ACCEPTED, Reason.HIGH_ENTROPY)
        return clear and self.entropy <= max_entropy + ROUNDING

    def examples(self, chain: int | None = None) -> list[Question]:
        """The different whole chains in the cluster of the leader, or of `chain`, as examples.

        Those that stated their answer unasked come first.
        """
        chain = self.leader if chain is None else chain
        members = [
            member
            for member, cluster in zip(self.chains, self.clusters, strict=True)
            if cluster == self.clusters[chain] >= 0 and not member.truncated
        ]
        members.sort(key=lambda member: member.followed_up)
        texts = dict.fromkeys(
            answers.own_part(member.text, self.question, self.kind).strip() for member in members
        )
        return [
            dataclasses.replace(self.question, answer=self.answers[chain], chain=text)
            for text in texts
        ]


def max_entropy(settings: Settings) -> float:
    return STRICT if settings.gate.max_entropy is None else settings.gate.max_entropy


def decide(pool: Iterable[Sampled], kind: AnswerType, threshold: float) -> Iterator[Decision]:
    lines = iter(pool)
    while chunk := list(itertools.islice(lines, _CHUNK)):
        read = [_read(sampled, kind) for sampled in chunk]
        clusters = [answers.cluster_ids(texts, kind) for texts in read]
        verdicts = gate_all(clusters, threshold)
        for sampled, texts, ids, verdict in zip(chunk, read, clusters, verdicts, strict=True):
            yield Decision(sampled.question, sampled.chains, kind, texts, ids, *verdict)


def _read(sampled: Sampled, kind: AnswerType) -> list[str | None]:
    question = sampled.question.without_gold()
    return [answers.read_answer(chain, question, kind) for chain in sampled.chains]


def score(decisions: Iterable[Decision], kind: AnswerType, threshold: float) -> dict[str, Any]:
    """The gate's figures: the one use of the pool's gold answers."""
    tally = GateTally(threshold)
    for decision in decisions:
        gold = answers.read_gold(decision.question, kind)
        right = {
            answer: None if gold is None else answers.matches_gold(answer, gold, kind)
            for answer in {*decision.answers, None}
        }
        passes = [t for t in (*THRESHOLDS, threshold) if decision.passes(t)]
        tally.add_question(decision.reason.name.lower(), passes, right[decision.majority])
        for chain, answer in zip(decision.chains, decision.answers, strict=True):
            tally.add_chain(answer is not None, chain.truncated, right[answer])
    return tally.scores()


def record(
    decisions: Iterable[Decision], kind: AnswerType, threshold: float, workdir: epath.Path
) -> dict[str, Any]:
    """Writes `decisions.jsonl` and `selected.jsonl`, and returns the gate's figures."""
    with atomic(workdir / "decisions.jsonl") as log, atomic(workdir / "selected.jsonl") as kept:

        def written(decision: Decision) -> Decision:
            log.write(json_line(_decision_row(decision)))
            for example in decision.examples() if decision.accepted else ():
                kept.write(json_line(_selected_row(example, decision.entropy)))
            return decision

        return score(map(written, decisions), kind, threshold)


def _decision_row(decision: Decision) -> dict[str, Any]:
    return {
        "id": decision.question.id,
        "answers": decision.answers,
        "entropy": round(decision.entropy, 6),
        "answer": None if decision.reason == Reason.TIE else decision.majority,
        "accepted": decision.accepted,
        "reason": decision.reason.name.lower(),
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
