"""Confidence intervals and paired tests, all at a confidence of 95%."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import stats

LEVEL = 0.05
UNCLEAR = "no clear difference"
_RESAMPLES = 10_000


def share(count: int, total: int) -> float | None:
    """Returns `count / total`, or None if `total` is 0."""
    return count / total if total else None


def wilson(count: int, total: int) -> list[float] | None:
    """Returns the Wilson score interval of `count / total`, or None if `total` is 0."""
    if not total:
        return None
    return [float(end) for end in stats.binomtest(count, total).proportion_ci(method="wilson")]


def holm(p_values: Sequence[float]) -> list[float]:
    """Returns the p-values after Holm's correction for multiple tests.

    The chance that any of them is falsely below a level is then at most that level.
    """
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1).tolist()


def mean_interval(values: Sequence[float]) -> list[float] | None:
    """Returns Student's t interval of the mean, or None for fewer than two values."""
    if len(values) < 2:
        return None
    half = stats.t.ppf(0.975, len(values) - 1) * np.std(values, ddof=1) / np.sqrt(len(values))
    return [float(np.mean(values) + sign * half) for sign in (-1, 1)]


def paired(
    first: Sequence[int], second: Sequence[int], tries: Sequence[int] | None = None
) -> dict[str, Any]:
    """Compares two arms on the same questions, with a bootstrap interval and an exact test.

    The question is the unit of both, so asking one again in another seed does not count as an
    independent observation. With one try per question, the test is McNemar's.

    Args:
        first: For each question, how often the first arm answered it right.
        second: The same for the second arm.
        tries: For each question, the number of seeds that asked it. The default is 1.

    Returns:
        The first arm's accuracy minus the second's as `difference`, with its `ci` and `p_value`.
        `wins` and `losses` count the questions on which the first arm did better and worse.
    """
    differences = np.array(first, int) - np.array(second, int)
    asked = np.ones_like(differences) if tries is None else np.array(tries)
    # Questions with equal differences and tries are interchangeable, so a resample is multinomial.
    kinds, counts = np.unique(np.stack([differences, asked], 1), axis=0, return_counts=True)
    total = len(differences)
    resamples = np.random.default_rng(0).multinomial(total, counts / total, _RESAMPLES)
    gained, tried = (resamples @ kinds).T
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
    """Returns the two-sided p-value of the sum, if each difference had a random sign."""
    gains = np.ones(1)  # the distribution of the sum of the positive differences
    sizes, counts = np.unique(abs(differences[differences != 0]), return_counts=True)
    for size, count in zip(sizes, counts, strict=True):
        of_size = np.zeros(size * count + 1)
        of_size[::size] = stats.binom.pmf(np.arange(count + 1), count, 0.5)
        gains = np.convolve(gains, of_size)
    lesser = min(differences[differences > 0].sum(), -differences[differences < 0].sum())
    return min(1.0, 2 * float(gains[: lesser + 1].sum()))
