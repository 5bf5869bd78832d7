"""Keeps the prompt of `semicot_demos` that an earlier release chose, and pins a new choice."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from semicot_jax.evaluation.decision_files import example_from_row, example_row
from semicot_jax.evaluation.demonstrations import (
    FEW_SHOT,
    Demonstrations,
    can_never_fit,
    choose_demonstrations,
    that_fit,
)
from semicot_jax.generation.generator import Generator
from semicot_jax.labeling.demonstrations import STRATEGIES, Candidate, with_classes
from semicot_jax.records import Question
from semicot_jax.workdir.pins import SEMICOT_DEMOS, Pins


def keep_or_choose(
    teacher: Generator, candidates: Sequence[Candidate], validation: Sequence[Question], pins: Pins
) -> Demonstrations:
    """Returns the pinned choice of an earlier release, or else that of `choose_demonstrations`."""
    settings, earlier = teacher.settings, pins.earlier(SEMICOT_DEMOS)
    count, seed = settings.demonstrations.num_pseudo, settings.seed

    def classified(some: Sequence[Candidate]) -> Sequence[Candidate]:
        return with_classes(some, teacher.task) if settings.demonstrations.cover_classes else some

    if earlier and not earlier["per_question"]:
        pinned = [*map(example_from_row, earlier["examples"]), *teacher.demonstrations]
        if can_never_fit(teacher.with_demonstrations(pinned), validation):
            earlier = None  # the run that chose them ended with an error
    if not (earlier and "semicot_demos" in settings.evaluation.arms):
        candidates = classified(that_fit(teacher, candidates, validation))
        chosen = choose_demonstrations(teacher, candidates, validation)
        if chosen.metrics:
            pins.pin(SEMICOT_DEMOS, as_pin(chosen.metrics, candidates, count, seed))
        return chosen
    metrics, examples = earlier["metrics"], [*map(example_from_row, earlier["examples"])]
    best = {(each.example.text, each.example.chain) for each in candidates}
    if any((example.text, example.chain) not in best for example in examples):
        note = (
            "semicot_demos shows the chains that an earlier release chose, and this one would not "
            f"choose them all. To choose anew, delete {pins.path(SEMICOT_DEMOS)} and repeat the "
            "command."
        )
        metrics = pins.noted(metrics, note)
    model = teacher
    if earlier["per_question"]:
        choose: Any = STRATEGIES[metrics["tested"]](
            classified([Candidate(0, e) for e in examples]), count, seed
        )
        model = dataclasses.replace(teacher, more_demonstrations=choose)
    elif examples:
        model = teacher.with_demonstrations([*examples, *teacher.demonstrations])
    recommended = model if metrics["chosen"] == metrics["tested"] else teacher
    return Demonstrations(model, recommended.demonstrations, metrics)


def as_pin(
    metrics: Mapping[str, Any], candidates: Sequence[Candidate], count: int, seed: int
) -> dict[str, Any]:
    """Returns a choice's metrics with its kept chains, or with all if they differ by question."""
    strategy = metrics["tested"]
    choice = [] if strategy == FEW_SHOT else STRATEGIES[strategy](candidates, count, seed)
    examples = [each.example for each in candidates] if callable(choice) else choice
    rows = [*map(example_row, examples)]
    return {"metrics": metrics, "per_question": callable(choice), "examples": rows}
