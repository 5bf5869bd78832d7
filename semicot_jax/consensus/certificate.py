"""Certifies a threshold: exact binomial tests in a fixed order, from strict to loose.

The walk stops at its first failure, so it can pass a threshold whose precision is below the target
only by passing the first such one. All its tests together therefore err at most as often as one.
"""

import bisect
import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy import stats

from semicot_jax.consensus.gate import ROUNDING

GRID = np.arange(21) / 20
RISK = 0.05
_LATEST_START = 3  # 0.15: below the least entropy that one dissenter gives at K up to 9
_MOST_LABELS = 10**6


class Counts(NamedTuple):
    """Calibration questions at each threshold of the grid."""

    accepted: np.ndarray
    wrong: np.ndarray


def count(entropy: Float[np.ndarray, " N"], correct: Bool[np.ndarray, " N"]) -> Counts:
    """A question that no threshold accepts, such as a tie, has the entropy inf."""
    accepted = entropy <= GRID[:, None] + ROUNDING
    return Counts(accepted.sum(1), (accepted & ~correct).sum(1))


def fewest_accepted(target: float) -> int:
    """Questions that certify `target` if none is wrong."""
    return math.ceil(math.log(RISK) / math.log(target))


def first_tested(counts: Counts, target: float) -> int:
    """Where the walk starts, which looks at no gold answer.

    That is the first threshold that accepts enough questions to pass. Where a large K spreads them
    thinly, it moves on until a quarter are in, so that one early error does not end the walk.
    """
    enough, quarter = np.searchsorted(
        counts.accepted, [fewest_accepted(target), counts.accepted[-1] / 4]
    )
    return int(max(enough, min(quarter, _LATEST_START)))


def certify(counts: Counts, target: float) -> int | None:
    """The place in the grid of the loosest threshold that reaches `target`, if any does."""
    passed = stats.binom.cdf(counts.wrong, counts.accepted, 1 - target) <= RISK
    start = first_tested(counts, target)
    walked = int(np.cumprod(passed[start:]).sum())
    return start + walked - 1 if walked else None


def labels_short(counts: Counts, target: float) -> int:
    """The fewest further questions that could certify `target`: all unanimous, and all right."""

    def enough(more: int) -> bool:
        return certify(Counts(counts.accepted + more, counts.wrong), target) is not None

    # The start moves down the grid as they are added, until it is the strictest threshold.
    moving = max(fewest_accepted(target), int(counts.accepted[-1]) // 3 + 1)
    early = (more for more in range(moving) if enough(more))
    return next(early, bisect.bisect_left(range(_MOST_LABELS), True, moving, key=enough))
