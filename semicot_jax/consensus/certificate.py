"""Certifies a threshold by exact binomial tests, in a fixed order from strict to loose.

Testing stops at the first failure. So it can pass a threshold whose precision is below the target
only by passing the first such one, and all the tests together err at most as often as one does.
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
# This is the index of 0.15, which is below the entropy of one dissenting chain at K up to 9.
_LATEST_START = 3
_MOST_LABELS = 10**6


class Counts(NamedTuple):
    """How many calibration questions each threshold of `GRID` accepts, and how many wrongly."""

    accepted: np.ndarray
    wrong: np.ndarray


def count(entropy: Float[np.ndarray, " N"], correct: Bool[np.ndarray, " N"]) -> Counts:
    """Returns the counts for N questions, given their entropy and whether their majority is right.

    A question that no threshold accepts, such as a tie, must have the entropy inf.
    """
    accepted = entropy <= GRID[:, None] + ROUNDING
    return Counts(accepted.sum(1), (accepted & ~correct).sum(1))


def fewest_accepted(target: float) -> int:
    """Returns how many accepted questions it takes to certify `target` if none is wrong."""
    return math.ceil(math.log(RISK) / math.log(target))


def first_tested(counts: Counts, target: float) -> int:
    """Returns the index in `GRID` at which testing starts. It depends on no gold answer.

    That is the first threshold that accepts enough questions to pass. A large K spreads the
    questions thinly, so the start moves on until a quarter of them are accepted, though not past
    0.15. Otherwise one early error would end the testing.
    """
    enough, quarter = np.searchsorted(
        counts.accepted, [fewest_accepted(target), counts.accepted[-1] / 4]
    )
    return int(max(enough, min(quarter, _LATEST_START)))


def certify(counts: Counts, target: float) -> int | None:
    """Returns the index in `GRID` of the loosest threshold certified for `target`, or None."""
    passed = stats.binom.cdf(counts.wrong, counts.accepted, 1 - target) <= RISK
    start = first_tested(counts, target)
    streak = int(np.cumprod(passed[start:]).sum())
    return start + streak - 1 if streak else None


def labels_short(counts: Counts, target: float) -> int:
    """Returns how many more questions, all unanimous and right, it takes to certify `target`."""

    def enough(more: int) -> bool:
        return certify(Counts(counts.accepted + more, counts.wrong), target) is not None

    # As questions are added, the start moves down the grid until it is the strictest threshold.
    # Bisection is valid only from then on.
    moving = max(fewest_accepted(target), int(counts.accepted[-1]) // 3 + 1)
    early = (more for more in range(moving) if enough(more))
    return next(early, bisect.bisect_left(range(_MOST_LABELS), True, moving, key=enough))
