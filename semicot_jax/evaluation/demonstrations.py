"""Adds kept chains to the teacher's prompt, if the validation questions show that they help."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from semicot_jax.evaluation.arms import evaluate
from semicot_jax.evaluation.statistics import LEVEL, paired
from semicot_jax.generation.generator import Generator
from semicot_jax.labeling.demonstrations import STRATEGIES, Candidate
from semicot_jax.records import Question
from semicot_jax.runtime.progress import titled

FEW_SHOT = "few_shot"  # the strategy that adds no kept chain


class Demonstrations(NamedTuple):
    """The outcome of choosing demonstrations.

    Attributes:
        tested: The teacher of the `semicot_demos` arm, or None if that arm does not run.
        recommended: The demonstrations that go to `demonstrations.jsonl`.
        metrics: The `demonstrations` entry of `results.json`.
    """

    tested: Generator | None
    recommended: Sequence[Question]
    metrics: dict[str, Any] | None


def choose_demonstrations(
    teacher: Generator, candidates: Sequence[Candidate], validation: Sequence[Question]
) -> Demonstrations:
    """Applies `demonstrations.strategy`. With `auto`, the validation questions choose one."""
    if not candidates or "semicot_demos" not in teacher.settings.evaluation.arms:
        return Demonstrations(None, teacher.demonstrations, None)
    tested = chosen = str(teacher.settings.demonstrations.strategy)
    correct: dict[str, list[bool]] = {}
    if chosen == "auto" and validation:
        for name in (FEW_SHOT, *STRATEGIES):
            model = _with_strategy(teacher, name, candidates)
            with titled(f"strategy {name}"):
                correct[name] = [o.correct for o in evaluate(model, "validation", validation)]
        tested = chosen = best_strategy(correct)
    elif chosen == "auto":  # nothing shows that kept chains help, so they are only tested
        tested, chosen = "lowest_entropy", FEW_SHOT
    metrics = {
        "tested": tested,
        "chosen": chosen,
        "validation": {name: sum(right) / len(right) for name, right in correct.items()},
        "validation_n": len(validation),
    }
    model = _with_strategy(teacher, tested, candidates)
    return Demonstrations(model, (model if chosen == tested else teacher).demonstrations, metrics)


def best_strategy(correct: Mapping[str, Sequence[bool]]) -> str:
    """Returns the most accurate strategy that beats `FEW_SHOT` in a one-sided exact test at 5%."""

    def beats_few_shot(name: str) -> bool:
        pair = paired(correct[name], correct[FEW_SHOT])
        return pair["difference"] > 0 and pair["p_value"] / 2 < LEVEL

    return max(
        filter(beats_few_shot, correct), key=lambda name: sum(correct[name]), default=FEW_SHOT
    )


def _with_strategy(teacher: Generator, strategy: str, candidates: Sequence[Candidate]) -> Generator:
    if strategy == FEW_SHOT:
        return teacher
    settings = teacher.settings
    choice = STRATEGIES[strategy](candidates, settings.demonstrations.num_pseudo, settings.seed)
    if callable(choice):
        return dataclasses.replace(teacher, more_demonstrations=choice)
    return teacher.with_demonstrations([*choice, *teacher.demonstrations])
