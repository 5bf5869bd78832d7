"""A round's labels: a labeler's decisions, through a method's gate."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from semicot_jax import answers
from semicot_jax.data import prompts
from semicot_jax.evaluation.statistics import share
from semicot_jax.evaluation.tables import percent
from semicot_jax.records import Question
from semicot_jax.runtime.progress import say
from semicot_jax.settings import Gate
from semicot_jax.workflows.methods.lessons import Context, Gated
from semicot_jax.workflows.methods.parts import parts
from semicot_jax.workflows.steps import arms, calibrating, labeling
from semicot_jax.workflows.steps.drawing import Reasoner
from semicot_jax.workflows.steps.gating import Decision, decide
from semicot_jax.workflows.steps.ledger import Scorer

_BY_ENTROPY = ("entropy", "thinned")
_REMEDIES = {
    **dict.fromkeys(_BY_ENTROPY, "Raise gate.max_entropy"),
    **dict.fromkeys(
        ("majority_reward", "share_reward"), "Chains must disagree: raise sampling.temperature"
    ),
    **dict.fromkeys(("majority", "any_chain"), "Raise sampling.max_new_tokens"),
    "preference": "Lower train.threshold or, if chains never disagree, raise sampling.temperature",
    "gold": "It needs gold answers in the pool, and chains that reach them",
}
_NO_WINNER = "No answer won a vote: raise sampling.num_chains or sampling.max_new_tokens"


class Labels(NamedTuple):
    gated: Gated = Gated()
    pool_size: int = 0
    figures: Mapping[str, Any] = {}  # none for a round without labels

    def beside(self, gate: dict[str, Any]) -> "Labels":
        """With the figures of the entropy gate on the same chains."""
        return self._replace(figures={**self.figures, "gate": gate})


def needs_calibration(gate: str) -> bool:
    return gate in _BY_ENTROPY


def through_gate(
    title: str, decisions: Iterable[Decision], pool: Sequence[Question], context: Context
) -> Labels:
    """With a title, says how much of the pool is used. No gate but `gold` sees gold answers."""
    gate, clear = context.method.gate, False

    def shown(decision: Decision) -> Decision:
        nonlocal clear
        clear |= decision.clear
        question = decision.question if gate == "gold" else decision.question.without_gold()
        return dataclasses.replace(decision, question=question)

    gated = parts(context.method).gate(map(shown, decisions), context)
    kept = len(gated.lessons)
    remedy = _REMEDIES.get(gate, "Lower train.threshold or train.confidence_temperature")
    if title:
        used = f"{kept} of {len(pool)} unlabeled questions ({percent(kept / len(pool))})."
        say(f"{title}: learns from {used}" + f" {remedy if clear else _NO_WINNER}." * (not kept))
    figures = {"kept": kept / len(pool), "precision": _precision(gated, pool, context)}
    return Labels(gated, len(pool), figures | {"statistics": dict(gated.statistics)})


def _precision(gated: Gated, pool: Sequence[Question], context: Context) -> float | None:
    """Of the first chain that is learned for each question, where it is learned as right."""
    by_content = {(question.text, question.choices): question for question in pool}
    right = []
    for kept in (lesson[0][0] for lesson in gated.lessons):
        question = by_content.get((kept.example.text, kept.example.choices))
        if kept.value >= 0 and question and (gold := answers.read_gold(question, context.kind)):
            right.append(answers.matches_gold(kept.example.answer, gold, context.kind))
    return share(sum(right), len(right))


def by_student(
    model: Reasoner,
    name: str,
    round: int,
    pool: Sequence[Question],
    calibration: Sequence[Question],
    context: Context,
    direct: bool,
) -> Labels:
    folder, method = f"{name}-round{round + 1}", context.method
    asked, whole = labeling.with_own_ids(pool), method.needs_all_chains
    calibrated = calibrating.uncertified(model.settings.gate, "this method has a gate of its own.")
    if needs_calibration(method.gate):
        calibrated = labeling.calibrate_on(model, folder, calibration, whole, round)
    scorer = Scorer(calibrated)
    decisions = labeling.label(model, folder, asked, calibrated.gate, whole, round)
    if direct:
        context = dataclasses.replace(context, direct=_bare_answers(model, folder, asked))
    labels = through_gate(f"{name}, round {round + 1}", map(scorer.note, decisions), pool, context)
    return labels.beside(scorer.figures())


def _bare_answers(model: Reasoner, name: str, pool: Sequence[Question]) -> Iterator[Decision]:
    blind = [question.without_gold() for question in pool]
    replies = arms.restated(model, f"{name}-direct", blind, prompts.answer_only)
    return decide(replies, model.settings.data.answer_type, Gate(audit="off"))
