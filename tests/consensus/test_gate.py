import collections
import doctest

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from semicot_jax.consensus import entropy
from semicot_jax.consensus.gate import Reason, gate_all

STRICT = 0.0
POOLS = st.lists(st.lists(st.integers(-1, 3), min_size=2, max_size=40), min_size=1, max_size=5)


@given(POOLS, st.sampled_from([0.0, 0.21, 0.55, 1.0]))
def test_equals_scipy_and_a_plain_count_whatever_k(pool, threshold):
    for ids, verdict in zip(pool, gate_all(pool, threshold), strict=True):
        votes = collections.Counter(i for i in ids if i >= 0)
        expected = stats.entropy([*votes.values()] + [1] * ids.count(-1), base=len(ids))
        assert verdict.entropy == pytest.approx(expected, abs=1e-6)
        first, second, *_ = [*sorted(votes.values(), reverse=True), 0, 0]
        clear = first > max(second, 1)
        assert (verdict.reason == Reason.ACCEPTED) == (clear and expected <= threshold + 1e-9)
        chain = verdict.majority_chain
        assert votes[ids[chain]] == first if votes else chain == -1


@pytest.mark.parametrize(
    ("ids", "threshold", "reason"),
    [
        ([0] * 4 + [1] * 4, 1.0, Reason.TIE),
        ([0] * 6 + [1, 2], 0.36, Reason.ACCEPTED),
        ([0] * 7 + [-1], STRICT, Reason.HIGH_ENTROPY),
        ([0] * 1000, STRICT, Reason.ACCEPTED),
        ([0] * 999 + [1], STRICT, Reason.HIGH_ENTROPY),
        ([0], 1.0, Reason.SINGLE_VOTE),
        ([0, -1, -1], 1.0, Reason.SINGLE_VOTE),
        ([-1, -1, -1, 0, 0], 1.0, Reason.ACCEPTED),
        ([-1, -1], 1.0, Reason.NO_ANSWER),
        ([], 1.0, Reason.NO_ANSWER),
        ([0, 0, 1, 2], 0.75, Reason.ACCEPTED),
    ],
)
def test_rules(ids, threshold, reason):
    assert gate_all([ids], threshold)[0].reason == reason


def test_the_docstring_example_runs():
    assert doctest.testmod(entropy) == (0, 1)


@given(st.lists(st.tuples(st.integers(-1, 2), st.floats(1e-3, 1)), min_size=2, max_size=12))
def test_weighted_entropy_equals_scipy(votes):
    ids, weights = zip(*votes, strict=True)
    mass = collections.Counter()
    for place, (answer, weight) in enumerate(votes):
        mass[answer if answer >= 0 else -1 - place] += weight
    (verdict,) = gate_all([ids], 1.0, [weights])
    assert verdict.entropy == pytest.approx(
        stats.entropy([*mass.values()], base=len(ids)), abs=1e-5
    )


def test_one_sure_chain_is_still_a_single_vote():
    assert gate_all([[0, 1, 1]], 1.0, [[1, 1e-3, 1e-3]])[0].reason == Reason.SINGLE_VOTE
