"""Divides the labeled questions between demonstrations, calibration and validation."""

from collections.abc import Sequence
from typing import NamedTuple

from semicot_jax.consensus.certificate import fewest_accepted
from semicot_jax.data.load import JobData
from semicot_jax.data.splits import Splits, normalized
from semicot_jax.labeling.written import has_chain
from semicot_jax.records import Question
from semicot_jax.runtime.omissions import left_out
from semicot_jax.settings import Demonstrations, Settings

_MOST_CALIBRATION = 1000
_CALIBRATION_FIRST = 100  # calibration gets so many questions before validation gets any
_FEWEST_CALIBRATION = fewest_accepted(0.8)  # fewer questions certify no useful precision
_VALIDATION_SIZES = range(20, 201)


class HeldOut(NamedTuple):
    """Labeled questions that are set aside for the job's choices.

    Attributes:
        calibration: The questions that certify the teacher's gate. Students may train on them.
        later_calibration: The questions that certify the gate in each round that a student labels.
            No student trains on them.
        validation: The questions on which the demonstrations are chosen.
        shortage: Why `calibration` is empty although the gate has a target, and what to do.
    """

    calibration: Sequence[Question]
    later_calibration: Sequence[Sequence[Question]]
    validation: Sequence[Question]
    shortage: str = ""


def first_examples(
    examples: Sequence[Question], labeled: Sequence[Question], count: int
) -> Sequence[Question]:
    """Returns the first `count` worked examples that calibration can spare.

    `rationales.to_show` makes them the demonstrations of a task that has no classes to cover.

    A labeled question for which the teacher wrote no right chain is not among `examples`. A later
    one takes its place, unless it is among the last 100 and the prompt has a demonstration without
    it. The gate's settings play no part, or changing them would invalidate the cached chains.
    """
    allowed = {question.id for question in labeled[: unreserved(len(labeled), count)]}
    return ([example for example in examples if example.id in allowed] or examples)[:count]


def unreserved(labeled: int, count: int) -> int:
    """Returns among how many of the labeled questions `count` demonstrations are sought."""
    spare = labeled - count
    return labeled - (min(spare, _CALIBRATION_FIRST) if spare >= _FEWEST_CALIBRATION else 0)


def _searched(
    labeled: Sequence[Question], demonstrations: Sequence[Question], fields: Demonstrations
) -> int:
    """Returns how many labeled questions `first_examples` or `covering` went through."""
    shown = {question.id for question in demonstrations if has_chain(question)}
    every = {question.id for question in demonstrations}
    places = [at for at, question in enumerate(labeled, 1) if question.id in every]
    last = max(places, default=0)
    if len(shown) >= fields.num_labeled:
        return last
    limit = unreserved(len(labeled), fields.num_labeled)
    if fields.cover_classes and places and places[0] <= limit < last:  # for a missing class
        return last
    return limit if 0 < last <= limit else len(labeled)


def hold_out(
    settings: Settings, data: JobData, demonstrations: Sequence[Question], later_rounds: int
) -> HeldOut:
    """Sets aside disjoint questions for the teacher's gate, `later_rounds` more, and validation.

    No question serves twice, because one that was used for a choice cannot also test that choice.
    That includes those that were passed over as demonstrations, for lack of a chain or for their
    class: their gold answers decided it, so they are not a random sample.
    """
    splits, lines = data.splits, data.calibration_chains
    shown = len(demonstrations)
    first = _searched(splits.labeled, demonstrations, settings.demonstrations)
    spare = [q for q in splits.labeled[first:] if normalized(q) not in lines]
    used = [*splits.labeled[:first], *splits.validation, *splits.test]
    source = without([line.question for line in lines.values()], used) if lines else spare
    if len(source) < len(lines):
        left_out(
            f"Left out {len(lines) - len(source)} calibration questions that have another use."
        )
    validates = (
        settings.demonstrations.strategy == "auto" and "semicot_demos" in settings.evaluation.arms
    )

    def take(available: int, leave_some: bool = False) -> list[Question]:
        return [source.pop() for _ in range(_calibration_size(settings, available, leave_some))]

    each = len(source) // 2 // max(1, later_rounds)
    later = [take(each) for _ in range(later_rounds)]
    calibration = source
    if not lines:  # the teacher's chains for labeled questions say nothing about imported chains
        calibration = take(
            0 if settings.data.chains else len(source), validates and not splits.validation
        )
    rest = spare[: _VALIDATION_SIZES[-1]]
    validation = splits.validation or (rest if len(rest) in _VALIDATION_SIZES else ())
    shortage = ""
    if (target := settings.gate.target) and not calibration:
        needed = fewest_accepted(target)
        found = (
            "every question of data.calibration has another use. Add other questions to it."
            if lines
            else _too_few(settings, splits, needed, shown, first - shown)
        )
        shortage = f"it takes at least {needed} calibration questions, and {found}"
    held_out = HeldOut(
        calibration=calibration,
        later_calibration=later,
        validation=validation if validates else (),
        shortage=shortage,
    )
    _report_unused(settings, splits, demonstrations, held_out)
    return held_out


def _report_unused(
    settings: Settings, splits: Splits, demonstrations: Sequence[Question], held_out: HeldOut
) -> None:
    """Says how many labeled questions are neither shown nor learned, and test no choice."""
    labeled, is_greedy = [*splits.labeled, *splits.validation], settings.sampling.greedy
    if settings.train.trains:
        later = [question for each in held_out.later_calibration if is_greedy for question in each]
        unused = len(labeled) - len(without(labeled, later)) if later else 0
        why = "they are set aside to certify later rounds, which greedy sampling cannot do"
    else:
        certifying = () if is_greedy else held_out.calibration
        unused = len(without(labeled, [*demonstrations, *certifying, *held_out.validation]))
        why = "the prompt, calibration and validation do not take them, and train.steps is 0"
    if unused:
        left_out(f"The run has no use for {unused} of the {len(labeled)} labeled questions: {why}.")


def _too_few(settings: Settings, splits: Splits, needed: int, shown: int, passed: int) -> str:
    """Says what became of the labeled questions, if fewer than `needed` are left to calibrate."""
    if (asked := settings.data.num_calibration) is not None and asked < needed:
        return f"data.num_calibration is {asked}. Raise it."
    if not (total := len(splits.labeled) + len(splits.validation)):
        return "there is no labeled question. Add some to data.labeled or data.calibration."
    if passed and not shown:
        return f"the teacher solves none of {passed} labeled questions. Give some of them chains."
    uses = {
        "for demonstrations": shown,
        "that were passed over as demonstrations, for lack of a chain or for their class": passed,
        "for data.num_validation": len(splits.validation),
    }
    left = total - sum(uses.values())
    taken = ", ".join(f"{count} {use}" for use, count in uses.items() if count)
    remedy = "lower gate.target_precision"
    if passed:
        remedy = "give chains to the few that should be shown, with every class among them"
    return (
        f"{left} of the {total} labeled questions are left{taken and f' after {taken}'}. Add "
        f"{needed - left} more, or {remedy}."
    )


def _calibration_size(settings: Settings, available: int, leave_some: bool) -> int:
    """Returns how many questions one calibration takes. With `leave_some`, validation gets some."""
    if (target := settings.gate.target) is None:
        return 0
    needed, asked = fewest_accepted(target), settings.data.num_calibration
    fair = max(_CALIBRATION_FIRST, 2 * needed, 2 * available // 3) if leave_some else available
    usual = min(fair, max(_MOST_CALIBRATION, 4 * needed))
    count = min(available, usual if asked is None else asked)
    return count if count >= needed else 0


def without(questions: Sequence[Question], others: Sequence[Question]) -> list[Question]:
    """Returns the questions that have no copy among `others`."""
    taken = set(map(normalized, others))
    return [question for question in questions if normalized(question) not in taken]
