"""Writes down what the gate decided, and scores it: the one use of the pool's gold answers."""

import dataclasses
from collections.abc import Iterable
from typing import Any

from etils import epath

from semicot_jax.consensus.gate import Reason
from semicot_jax.data import prompts
from semicot_jax.data.workdir import atomic, json_line, write_rows
from semicot_jax.evaluation.scores import THRESHOLDS, GateTally, Seen
from semicot_jax.records import Question
from semicot_jax.workflows.steps.calibrating import Calibrated
from semicot_jax.workflows.steps.gating import Decision, max_entropy
from semicot_jax.workflows.steps.samples import Samples


class Scorer:
    """Counts decisions as they stream by."""

    def __init__(self, calibrated: Calibrated) -> None:
        self._calibrated, self._tally = calibrated, GateTally(max_entropy(calibrated.gate))

    def note(self, decision: Decision) -> Decision:
        tally, threshold = self._tally, self._tally.max_entropy
        right = {answer: decision.is_right(answer) for answer in {*decision.answers, None}}
        majority, reason = decision.majority, decision.reason.name.lower()
        passes = {t: decision.passes(t) for t in (*THRESHOLDS, threshold)}
        tally.add_question(reason, decision.entropy, passes, right[majority])
        chains = list(zip(decision.chains, decision.answers, decision.sound, strict=True))
        tally.add_chains(
            [Seen(right[a], a is None, chain.truncated, ok is False) for chain, a, ok in chains],
            decision.early_stop.undrawn if decision.early_stop else 0,
        )
        if decision.accepted:
            # By their wording, since an audit before the vote leaves faulty chains in no cluster.
            wordings = {decision.answers[member] for member in decision.members(decision.leader)}
            sound = [ok for _, answer, ok in chains if answer in wordings]
            tally.add_winners(sound, right[majority], bool(decision.kept))
        return decision

    def figures(self) -> dict[str, Any]:
        """`results.json`'s `gate`."""
        return self._tally.scores() | self._calibrated.figures


def score(decisions: Iterable[Decision], calibrated: Calibrated) -> dict[str, Any]:
    scorer = Scorer(calibrated)
    for decision in decisions:
        scorer.note(decision)
    return scorer.figures()


def record(
    decisions: Iterable[Decision], calibrated: Calibrated, workdir: epath.Path
) -> dict[str, Any]:
    """Writes `decisions.jsonl`, `selected.jsonl` and `samples.jsonl`, and scores."""
    samples = Samples()
    with atomic(workdir / "decisions.jsonl") as log, atomic(workdir / "selected.jsonl") as selected:

        def written(decision: Decision) -> Decision:
            log.write(json_line(_decision_row(decision)))
            selected.writelines(map(json_line, selected_rows(decision)))
            samples.offer(decision)
            return decision

        figures = score(map(written, decisions), calibrated)
    write_rows(workdir / "samples.jsonl", samples.rows())
    return figures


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


def selected_rows(decision: Decision) -> list[dict[str, Any]]:
    entropy = {"entropy": round(decision.entropy, 6)}
    return [example_row(kept.example) | entropy for kept in decision.kept]


def example_row(example: Question) -> dict[str, Any]:
    return {
        "id": str(example.id),  # one type per column, or `datasets` cannot load the file
        "question": example.text,
        **({"choices": example.choices} if example.choices else {}),
        "answer": example.answer,
        "chain": example.chain,
        **({"messages": prompts.messages(example)} if example.text else {}),
    }
