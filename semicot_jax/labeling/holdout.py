"""Divides the labeled questions that are not demonstrations between calibration and validation."""

from collections.abc import Sequence
from typing import NamedTuple

from semicot_jax.consensus.certificate import fewest_accepted
from semicot_jax.data.load import JobData
from semicot_jax.data.splits import normalized
from semicot_jax.records import Question
from semicot_jax.runtime.progress import say
from semicot_jax.settings import Settings

_MOST_CALIBRATION = 1000
_CALIBRATION_FIRST = 100  # calibration gets so many questions before validation gets any
_VALIDATION_SIZES = range(20, 201)


class HeldOut(NamedTuple):
    """Labeled questions that are set aside for the job's choices.

    Attributes:
        calibration: The questions that certify the teacher's gate. Students may train on them.
        later_calibration: The questions that certify the gate in each round that a student labels.
            No student trains on them.
        validation: The questions on which the demonstrations are chosen.
    """

    calibration: Sequence[Question]
    later_calibration: Sequence[Sequence[Question]]
    validation: Sequence[Question]


def hold_out(
    settings: Settings, data: JobData, demonstrations: Sequence[Question], later_rounds: int
) -> HeldOut:
    """Sets aside disjoint questions for the teacher's gate, `later_rounds` more, and validation.

    No question serves twice, because one that was used for a choice cannot also test that choice.
    """
    splits, lines = data.splits, data.calibration_chains
    shown = {question.id for question in demonstrations}
    first = max((at for at, q in enumerate(splits.labeled, 1) if q.id in shown), default=0)
    spare = [q for q in splits.labeled[first:] if normalized(q) not in lines]
    used = [*splits.labeled[:first], *splits.validation, *splits.test]
    source = without([line.question for line in lines.values()], used) if lines else spare
    if len(source) < len(lines):
        say(f"Left out {len(lines) - len(source)} calibration questions that have another use.")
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
    return HeldOut(calibration, later, validation if validates else ())


def _calibration_size(settings: Settings, available: int, leave_some: bool) -> int:
    """Returns how many questions one calibration takes. With `leave_some`, validation gets some."""
    if (target := settings.gate.target) is None:
        return 0
    if (asked := settings.data.num_calibration) is not None:
        return min(asked, available)
    needed = fewest_accepted(target)
    fair = max(_CALIBRATION_FIRST, 2 * needed, 2 * available // 3) if leave_some else available
    count = min(fair, available, max(_MOST_CALIBRATION, 4 * needed))
    return count if count >= needed else 0


def without(questions: Sequence[Question], others: Sequence[Question]) -> list[Question]:
    """Returns the questions that have no copy among `others`."""
    taken = set(map(normalized, others))
    return [question for question in questions if normalized(question) not in taken]
