"""Tells whether the kept questions have collapsed onto one class, or have lost classes.

The unit is the question, since the chains of one question are not independent. A shift counts only
if it is both large and beyond chance.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import Bool, Int
from scipy import stats

from semicot_jax.evaluation.statistics import LEVEL

_GAIN = 0.3  # a class dominates if its share has grown by this much
_REMAINDER = 0.2  # a class has vanished if at most this part of its share is left
_LOST_SHARE = 0.25  # classes that are too rare to judge alone must have had this share together
_SHUFFLES = 200

Counts = Int[np.ndarray, " classes"]
Flags = Bool[np.ndarray, " classes"]


def find_collapse(
    kept: Mapping[str, int], references: Mapping[str, Mapping[str, int]]
) -> dict[str, Any] | None:
    """Returns how the kept questions' classes have collapsed, or None if they have not.

    A shift must be large against every reference, so that one of them can show that the task
    really is that uneven. It must be beyond chance against one, by Fisher's exact test.

    Args:
        kept: For every class, the number of questions with a kept chain of that class.
        references: By their name, other counts of the classes, such as the labeled questions'.

    Returns:
        The name of the reference as `against`. `dominant` and `vanished` map each such class to its
        share in that reference, the largest first. One of the two may be empty.
    """
    names, found = list(kept), np.array(list(kept.values()))
    if not (found.sum() and references):
        return None
    tables = {key: np.array([each.get(n, 0) for n in names]) for key, each in references.items()}
    shares = np.array([table / table.sum() for table in tables.values()])
    grown = found / found.sum() >= shares.max(0) + _GAIN
    shrunk = found / found.sum() < shares.min(0) * _REMAINDER
    level = LEVEL / len(names)  # Bonferroni's correction
    for (against, table), expected in zip(tables.items(), shares, strict=True):
        margins = found.sum() + table.sum(), found + table, found.sum()
        dominant = grown & (stats.hypergeom.sf(found - 1, *margins) < level)
        vanished = shrunk & (stats.hypergeom.cdf(found, *margins) < level)
        if _too_many_empty(found, table, empty := shrunk & (found == 0)):
            vanished |= empty
        if dominant.any() or vanished.any():
            order = np.argsort(-expected, kind="stable")
            return {
                "against": against,
                "dominant": {names[i]: float(expected[i]) for i in order if dominant[i]},
                "vanished": {names[i]: float(expected[i]) for i in order if vanished[i]},
            }
    return None


def _too_many_empty(found: Counts, reference: Counts, empty: Flags) -> bool:
    """Returns whether the `empty` classes hold more of the reference than chance would leave out.

    It is a permutation test: it deals all questions at random to the kept ones and the reference.
    """
    if (lost := reference[empty].sum()) < _LOST_SHARE * reference.sum():
        return False
    both, random = found + reference, np.random.default_rng(0)
    dealt = (random.multivariate_hypergeometric(both, found.sum()) for _ in range(_SHUFFLES))
    return all(both[each == 0].sum() < lost for each in dealt)
