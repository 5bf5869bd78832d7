"""Adds kept chains to the teacher's prompt, if validation questions say that they help."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from semicot_jax.consensus.demonstrations import STRATEGIES, Candidate
from semicot_jax.evaluation.statistics import LEVEL, paired
from semicot_jax.records import Question
from semicot_jax.settings import Settings
from semicot_jax.workflows.steps import arms
from semicot_jax.workflows.steps.drawing import Reasoner
from semicot_jax.workflows.steps.gating import Decision

PLAIN = "few_shot"


class Demonstrated(NamedTuple):
    tested: Reasoner | None  # the `semicot_demos` arm
    shipped: Sequence[Question]  # `demonstrations.jsonl`
    figures: dict[str, Any] | None


def gathering(
    decisions: Iterable[Decision], candidates: list[Candidate], settings: Settings
) -> Iterator[Decision]:
    """Passes the decisions on, and adds each accepted question's best chain to `candidates`."""
    for decision in decisions:
        if "semicot_demos" in settings.evaluation.arms and decision.kept:
            entropy = decision.outlook.lowest if decision.outlook else decision.entropy
            candidates.append(Candidate(entropy, decision.kept[0].example))
        yield decision


def demonstrate(
    teacher: Reasoner, candidates: Sequence[Candidate], validation: Sequence[Question]
) -> Demonstrated:
    if not candidates:
        return Demonstrated(None, teacher.demonstrations, None)
    tested = chosen = str(teacher.settings.demonstrations.strategy)
    correct: dict[str, list[bool]] = {}
    if chosen == "auto" and validation:
        for name in (PLAIN, *STRATEGIES):
            model = _prompted(teacher, name, candidates)
            correct[name] = [o.correct for o in arms.evaluate(model, "validation", validation)]
        tested = chosen = choose(correct)
    elif chosen == "auto":  # nothing vouches for them, so they are tested but not shipped
        tested, chosen = "lowest_entropy", PLAIN
    figures = {
        "tested": tested,
        "chosen": chosen,
        "validation": {name: sum(right) / len(right) for name, right in correct.items()},
        "validation_n": len(validation),
    }
    model = _prompted(teacher, tested, candidates)
    return Demonstrated(model, (model if chosen == tested else teacher).demonstrations, figures)


def choose(correct: Mapping[str, Sequence[bool]]) -> str:
    """The most accurate strategy that beats the plain prompt in a one-sided exact test at 5%."""

    def beats_plain(name: str) -> bool:
        pair = paired(correct[name], correct[PLAIN])
        return pair["difference"] > 0 and pair["p_value"] / 2 < LEVEL

    return max(filter(beats_plain, correct), key=lambda name: sum(correct[name]), default=PLAIN)


def _prompted(teacher: Reasoner, strategy: str, candidates: Sequence[Candidate]) -> Reasoner:
    if strategy == PLAIN:
        return teacher
    settings = teacher.settings
    choice = STRATEGIES[strategy](candidates, settings.demonstrations.num_pseudo, settings.seed)
    if callable(choice):
        return dataclasses.replace(teacher, extra=choice)
    return teacher.shown([*choice, *teacher.demonstrations])
