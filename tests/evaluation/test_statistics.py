import numpy as np
import pytest
from scipy import stats

from semicot_jax.evaluation.statistics import paired, wilson
from semicot_jax.evaluation.summary import summary


def test_wilson_equals_its_formula():
    z, p, n = stats.norm.ppf(0.975), 0.3, 40
    half = z * np.sqrt(p * (1 - p) / n + z**2 / (4 * n**2))
    expected = [(p + z**2 / (2 * n) + sign * half) / (1 + z**2 / n) for sign in (-1, 1)]
    assert wilson(12, 40) == pytest.approx(expected)
    assert wilson(0, 0) is None


def test_paired_equals_exact_mcnemar_and_scipys_bootstrap():
    first = np.array([1] * 9 + [0] * 2 + [1] * 50 + [0] * 39)
    second = np.array([0] * 9 + [1] * 2 + [1] * 50 + [0] * 39)
    result = paired(first, second)
    assert result["difference"] == pytest.approx(0.07)
    assert result["p_value"] == pytest.approx(2 * (1 + 11 + 55) / 2**11)
    expected = stats.bootstrap([first - second], np.mean, method="percentile", rng=1)
    assert result["ci"] == pytest.approx(list(expected.confidence_interval), abs=0.011)


@pytest.mark.parametrize(
    ("wins", "losses", "verdict"),
    [(10, 0, ": better"), (0, 10, ": worse"), (4, 0, "no clear"), (0, 0, "no clear")],
)
def test_the_verdict_follows_the_exact_test(wins, losses, verdict):
    pair = paired([1] * wins + [0] * losses + [1] * 9, [0] * wins + [1] * losses + [1] * 9)
    results = dict.fromkeys(["gate", "train", "arms", "cost"])
    assert verdict in summary({**results, "comparisons": [{"arm": "a", "baseline": "b", **pair}]})
