"""Intervals and paired tests, all at 95%."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import stats

_RESAMPLES = 10_000


def share(count: int, total: int) -> float | None:
    return count / total if total else None


def wilson(count: int, total: int) -> list[float] | None:
    if not total:
        return None
    return [float(end) for end in stats.binomtest(count, total).proportion_ci(method="wilson")]


def paired(first: Sequence[bool], second: Sequence[bool]) -> dict[str, Any]:
    """First minus second on the same questions: a bootstrap interval and exact McNemar."""
    differences = np.array(first, int) - np.array(second, int)
    total, wins, losses = len(differences), int(sum(differences > 0)), int(sum(differences < 0))
    # A resample of the questions is described in full by its wins and losses.
    shares = np.array([wins, losses, total - wins - losses]) / total
    draws = np.random.default_rng(0).multinomial(total, shares, _RESAMPLES)
    return {
        "difference": (wins - losses) / total,
        "ci": np.quantile((draws[:, 0] - draws[:, 1]) / total, [0.025, 0.975]).tolist(),
        "p_value": float(stats.binomtest(wins, wins + losses).pvalue) if wins + losses else 1.0,
        "wins": wins,
        "losses": losses,
    }
