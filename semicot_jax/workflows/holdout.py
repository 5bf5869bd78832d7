"""Shares out the labeled questions that the teacher's prompt does not show."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from semicot_jax.consensus.calibration import fewest_accepted
from semicot_jax.data.splits import Splits, normalized
from semicot_jax.records import Question, Sampled
from semicot_jax.settings import Settings
from semicot_jax.workflows import calibrating

_MOST_CALIBRATION = 1000
_CALIBRATION_FIRST = 100  # questions that it gets before validation gets any
_VALIDATION = range(20, 201)


class HeldOut(NamedTuple):
    calibration: Sequence[Question]
    filed: Sequence[Sampled]  # the same questions with their chains, if data.calibration has them
    validation: Sequence[Question]  # to choose demonstrations on


def hold_out(
    settings: Settings,
    splits: Splits,
    shown: Sequence[Question],
    filed: Mapping[str, Sampled],
    relabels: bool,
) -> HeldOut:
    """The teacher never learns from these, so a student may, unless it `relabels` the pool."""
    ids = {question.id for question in shown}
    first = max((at for at, q in enumerate(splits.labeled, 1) if q.id in ids), default=0)
    spare = [q for q in splits.labeled[first:] if normalized(q) not in filed]
    used = {normalized(q) for q in (*splits.labeled[:first], *splits.validation, *splits.test)}
    lines = [sampled for text, sampled in filed.items() if text not in used]
    chooses = (
        settings.demonstrations.strategy == "auto" and "semicot_demos" in settings.evaluation.arms
    )
    count = 0
    if not filed and (relabels or not settings.data.chains):
        count = _calibration_size(settings, len(spare), relabels, chooses and not splits.validation)
    rest = spare[: len(spare) - count][: _VALIDATION[-1]]
    validation = splits.validation or (rest if len(rest) in _VALIDATION else ())
    calibration = [line.question for line in lines] or spare[len(spare) - count :]
    return HeldOut(calibration, lines, validation if chooses else ())


def _calibration_size(settings: Settings, spare: int, relabels: bool, shares: bool) -> int:
    if (target := calibrating.target(settings.gate)) is None:
        return 0
    if (asked := settings.data.num_calibration) is not None:
        return min(asked, spare)
    needed = fewest_accepted(target)
    fair = max(_CALIBRATION_FIRST, 2 * needed, 2 * spare // 3) if shares else spare
    count = min(fair, spare // 2 if relabels else spare, max(_MOST_CALIBRATION, 4 * needed))
    return count if count >= needed else 0
