"""Intervals and paired tests, all at 95%."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import stats

LEVEL = 0.05
UNCLEAR = "no clear difference"
_RESAMPLES = 10_000


def share(count: int, total: int) -> float | None:
    return count / total if total else None


def wilson(count: int, total: int) -> list[float] | None:
    if not total:
        return None
    return [float(end) for end in stats.binomtest(count, total).proportion_ci(method="wilson")]


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted so that any false finding among them all has a chance of at most the level."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1).tolist()


def mean_interval(values: Sequence[float]) -> list[float] | None:
    """Student's t interval."""
    if len(values) < 2:
        return None
    half = stats.t.ppf(0.975, len(values) - 1) * np.std(values, ddof=1) / np.sqrt(len(values))
    return [float(np.mean(values) + sign * half) for sign in (-1, 1)]


def paired(
    first: Sequence[int], second: Sequence[int], tries: Sequence[int] | None = None
) -> dict[str, Any]:
    """First minus second on the same questions: a bootstrap interval and an exact test.

    The counts are of right answers, out of each question's `tries` (one per seed that asked it).
    The question is the unit, so asking it again adds no evidence that it does not hold. With one
    try each, the test is McNemar's.
    """
    differences = np.array(first, int) - np.array(second, int)
    asked = np.ones_like(differences) if tries is None else np.array(tries)
    # A resample of the questions is described in full by how many of each kind it has.
    kinds, counts = np.unique(np.stack([differences, asked], 1), axis=0, return_counts=True)
    total = len(differences)
    gained, tried = (
        np.random.default_rng(0).multinomial(total, counts / total, _RESAMPLES) @ kinds
    ).T
    return {
        "difference": float(differences.sum() / asked.sum()),
        "ci": np.quantile(gained / tried, [0.025, 0.975]).tolist(),
        "p_value": _sign_flips(differences),
        "wins": int(sum(differences > 0)),
        "losses": int(sum(differences < 0)),
    }


def verdict(pair: Mapping[str, Any]) -> str:
    """Returns "better", "worse" or `UNCLEAR` for a comparison that `paired` made.

    Training is noisy too, so with several seeds the interval across them must also exclude 0.
    """
    agree = all(end * pair["difference"] > 0 for end in pair.get("seeds_ci") or ())
    if pair.get("p_holm", pair["p_value"]) >= LEVEL or not agree:
        return UNCLEAR
    return "better" if pair["difference"] > 0 else "worse"


def _sign_flips(differences: np.ndarray) -> float:
    """The two-sided chance of so large a sum, if each difference's sign were a coin's."""
    gains = np.ones(1)  # the distribution of the sum of the positive ones
    for size, count in zip(
        *np.unique(abs(differences[differences != 0]), return_counts=True), strict=True
    ):
        of_size = np.zeros(size * count + 1)
        of_size[::size] = stats.binom.pmf(np.arange(count + 1), count, 0.5)
        gains = np.convolve(gains, of_size)
    lesser = min(differences[differences > 0].sum(), -differences[differences < 0].sum())
    return min(1.0, 2 * float(gains[: lesser + 1].sum()))
