"""Shares out the labeled questions that the teacher's prompt does not show."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from semicot_jax.consensus.calibration import fewest_accepted
from semicot_jax.data.splits import Splits, normalized
from semicot_jax.records import Question, Sampled
from semicot_jax.runtime.progress import say
from semicot_jax.settings import Settings
from semicot_jax.workflows.steps import calibrating

_MOST_CALIBRATION = 1000
_CALIBRATION_FIRST = 100  # questions that it gets before validation gets any
_VALIDATION = range(20, 201)


class HeldOut(NamedTuple):
    calibration: Sequence[Question]  # for the teacher, which never learns; students may learn them
    later: Sequence[Sequence[Question]]  # for each round that a student labels; none learns them
    validation: Sequence[Question]  # to choose demonstrations on


def hold_out(
    settings: Settings,
    splits: Splits,
    shown: Sequence[Question],
    filed: Mapping[str, Sampled],
    later_rounds: int,
) -> HeldOut:
    """No question serves twice, since one that has chosen something can no longer vouch for it."""
    ids = {question.id for question in shown}
    first = max((at for at, q in enumerate(splits.labeled, 1) if q.id in ids), default=0)
    spare = [q for q in splits.labeled[first:] if normalized(q) not in filed]
    used = [*splits.labeled[:first], *splits.validation, *splits.test]
    source = without([line.question for line in filed.values()], used) if filed else spare
    if len(source) < len(filed):
        say(f"Left out {len(filed) - len(source)} calibration questions that have another use.")
    chooses = (
        settings.demonstrations.strategy == "auto" and "semicot_demos" in settings.evaluation.arms
    )

    def take(available: int, shares: bool = False) -> list[Question]:
        return [source.pop() for _ in range(_size(settings, available, shares))]

    each = len(source) // 2 // max(1, later_rounds)
    later = [take(each) for _ in range(later_rounds)]
    calibration = source
    if not filed:  # labeled questions say nothing about chains from elsewhere
        calibration = take(
            0 if settings.data.chains else len(source), chooses and not splits.validation
        )
    rest = spare[: _VALIDATION[-1]]
    validation = splits.validation or (rest if len(rest) in _VALIDATION else ())
    return HeldOut(calibration, later, validation if chooses else ())


def _size(settings: Settings, available: int, shares: bool) -> int:
    """Of one calibration. With `shares`, validation needs some of them too."""
    if (target := calibrating.target(settings.gate)) is None:
        return 0
    if (asked := settings.data.num_calibration) is not None:
        return min(asked, available)
    needed = fewest_accepted(target)
    fair = max(_CALIBRATION_FIRST, 2 * needed, 2 * available // 3) if shares else available
    count = min(fair, available, max(_MOST_CALIBRATION, 4 * needed))
    return count if count >= needed else 0


def without(questions: Sequence[Question], others: Sequence[Question]) -> list[Question]:
    taken = set(map(normalized, others))
    return [question for question in questions if normalized(question) not in taken]
