"""A model labels questions: it calibrates its gate, draws, and decides."""

import dataclasses
from collections.abc import Iterator, Sequence

from semicot_jax.consensus.calibration import fewest_accepted
from semicot_jax.records import Question
from semicot_jax.settings import Gate
from semicot_jax.workflows.steps import calibrating
from semicot_jax.workflows.steps.calibrating import Calibrated
from semicot_jax.workflows.steps.drawing import Reasoner
from semicot_jax.workflows.steps.early_stop import Stopper
from semicot_jax.workflows.steps.gating import Decision, decide
from semicot_jax.workflows.steps.judge import judge_of


def calibrate_on(
    model: Reasoner, name: str, questions: Sequence[Question], whole: bool, round: int = 0
) -> Calibrated:
    """Draws all K chains of each question, or as many as a lossy stop would in the pool.

    `whole` says that no question of the pool stops early.
    """
    gate = model.settings.gate
    if (target := calibrating.target(gate)) is None:
        return calibrating.uncertified(gate)
    if not questions:
        why = (
            f"it takes at least {fewest_accepted(target)} labeled questions beside the "
            "demonstrations, or in data.calibration"
        )
        why += ", and twice that for each round that a student labels." if round else "."
        return calibrating.uncertified(gate, why)
    stopper = Stopper.of(model.settings, gate, 0)
    whole = whole or not (stopper and stopper.lossy)
    decisions = label(model, f"{name}-calibration", with_own_ids(questions), gate, whole, round)
    return calibrating.calibrate(gate, decisions)


def label(
    model: Reasoner,
    name: str,
    questions: Sequence[Question],
    gate: Gate,
    whole: bool,
    round: int = 0,
) -> Iterator[Decision]:
    """With `whole`, no question stops early."""
    stopper = None if whole else Stopper.of(model.settings, gate, len(questions))
    drawn = model.draw(name, questions, round=round, stopper=stopper)
    return decide(drawn, model.settings.data.answer_type, gate, judge_of(model))


def with_own_ids(questions: Sequence[Question]) -> Sequence[Question]:
    """Chains are stored by id, and the ids of a user's chains file may repeat."""
    if len({question.id for question in questions}) == len(questions):
        return questions
    return [dataclasses.replace(q, id=f"{q.id}#{place}") for place, q in enumerate(questions, 1)]
