import numpy as np
import pytest
from scipy import stats

from semicot_jax.evaluation.statistics import UNCLEAR, holm, mean_interval, paired, verdict, wilson
from semicot_jax.evaluation.sweep_results import TrialResult, pool
from semicot_jax.report.summary import summary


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


@pytest.mark.parametrize("gains", [[3, 2, 2, 1, 1, 1, 0, -1, -3], [1, -1, 2, -2], [-3, -2, -2, -1]])
def test_over_seeds_it_equals_scipys_exact_permutation_test(gains):
    expected = stats.permutation_test([gains], np.sum, permutation_type="samples")
    result = paired(gains, [0] * len(gains), [3] * len(gains))
    assert result["p_value"] == pytest.approx(expected.pvalue)
    assert result["difference"] == pytest.approx(np.mean(gains) / 3)


def test_holm_equals_a_worked_example():
    assert holm([0.04, 0.01, 0.03, 0.005, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.025, 0.9])
    assert holm([]) == []


def test_the_seeds_interval_equals_scipys():
    expected = stats.ttest_1samp([0.1, 0.4, 0.2], 0).confidence_interval()
    assert mean_interval([0.1, 0.4, 0.2]) == pytest.approx(list(expected))


def test_two_arms_of_one_distribution_differ_at_most_once_in_twenty():
    rng = np.random.default_rng(0)
    ease = rng.beta(1, 1, (1000, 1, 100))
    found = [verdict(paired(*arms)) for arms in rng.random((1000, 2, 100)) < ease]
    assert 0 < len(found) - found.count(UNCLEAR) <= 50


def sweep_of(answers):
    """Returns a pooled sweep. The axes of `answers` are point, seed, arm and question."""
    gate = dict.fromkeys(["precision_n", "precision", "certified", "coverage", "max_entropy"], 0)
    pair = {"arm": "semicot", "baseline": "supervised"}
    results = {"gate": gate, "train": None, "arms": {}, "comparisons": [pair]}

    def rows(arms):
        return [
            {"arm": name, "fingerprint": question, "correct": right}
            for name, arm in zip(pair.values(), arms, strict=True)
            for question, right in enumerate(arm)
        ]

    return pool(
        [
            TrialResult("", {"x": point}, seed, results, None, rows(arms))
            for point, seeds in enumerate(np.array(answers).tolist())
            for seed, arms in enumerate(seeds)
        ]
    )


def test_a_sweep_of_equal_arms_finds_anything_at_most_once_in_twenty():
    rng, alarms = np.random.default_rng(0), 0
    for _ in range(100):
        # Each arm has its own hard questions, in every seed: asking again is no new evidence.
        ease = rng.beta(0.3, 0.3, (4, 1, 2, 60))
        comparisons = sweep_of(rng.random((4, 3, 2, 60)) < ease)["comparisons"]
        alarms += any(pair["verdict"] != UNCLEAR for pair in comparisons)
    assert alarms <= 5


def test_seeds_that_differ_by_themselves_are_not_called_a_difference():
    rng, found = np.random.default_rng(1), []
    for _ in range(1000):
        ease = rng.normal(0.5, 0.05, (1, 3, 2, 1))
        (pair,) = sweep_of(rng.random((1, 3, 2, 200)) < ease)["comparisons"]
        found.append((pair["p_holm"] < 0.05, pair["verdict"] != UNCLEAR))
    by_questions, called = np.mean(found, 0)
    assert called <= 0.05 < by_questions
    (pair,) = sweep_of(rng.random((1, 3, 2, 200)) < [[0.8], [0.5]])["comparisons"]
    assert pair["verdict"] == "better"
