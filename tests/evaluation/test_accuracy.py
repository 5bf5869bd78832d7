import itertools
import statistics

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from semicot_jax.evaluation.accuracy import pass_at_k


@given(
    st.integers(1, 7),
    st.lists(st.lists(st.booleans(), min_size=7, max_size=7), min_size=1, max_size=4),
)
def test_pass_at_k_is_the_mean_over_all_subsets_of_k_chains(chains, drawn):
    correct = [each[:chains] for each in drawn]
    found = pass_at_k(correct)
    assert [row["k"] for row in found] == [k for k in (1, 2, 4) if k < chains] + [chains]
    for row in found:
        subsets = (each for q in correct for each in itertools.combinations(q, row["k"]))
        assert row["accuracy"] == pytest.approx(statistics.fmean(map(any, subsets)))
        assert row["ci"][0] <= row["accuracy"] <= row["ci"][1]


def test_its_interval_covers_the_true_value():
    """With uniform chances p, one of k chains is right with the chance k / (k + 1)."""
    rng, covered = np.random.default_rng(0), []
    for _ in range(100):
        correct = rng.random((30, 4)) < rng.random((30, 1))
        rows = pass_at_k(correct.tolist())
        covered.append([r["ci"][0] <= r["k"] / (r["k"] + 1) <= r["ci"][1] for r in rows])
    assert np.mean(covered, 0).min() >= 0.9
