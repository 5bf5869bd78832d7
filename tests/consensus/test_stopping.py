import itertools

import pytest
from scipy import stats

from semicot_jax.consensus import stopping
from semicot_jax.consensus.gate import Reason, gate_all

K = 6
EVERY_VOTE = [
    ids
    for ids in itertools.product(range(-1, K), repeat=K)
    if all(ids[i] <= max(ids[:i], default=-1) + 1 for i in range(K))  # numbered as they appear
]


@pytest.mark.parametrize("threshold", [0, 0.26, 0.5, 0.7, 1])
def test_the_lossless_rule_stops_exactly_when_no_later_chain_can_matter(threshold):
    endings = {}
    for ids, verdict in zip(EVERY_VOTE, gate_all(EVERY_VOTE, threshold), strict=True):
        winner = ids[verdict.majority_chain] if verdict.reason == Reason.ACCEPTED else None
        for sampled in range(1, K + 1):
            endings.setdefault(ids[:sampled], set()).add(winner)
            bounds = stopping.entropy_bounds(ids[:sampled], K - sampled)
            assert bounds.lowest - 1e-6 <= verdict.entropy <= bounds.highest + 1e-6
    for ids, winners in endings.items():
        expected = None if len(winners) > 1 else winners != {None}
        assert stopping.entropy_bounds(ids, K - len(ids)).passes(threshold) == expected


def test_adaptive_consistency_is_the_beta_posterior():
    for first, second in itertools.product(range(1, 14), range(7)):
        high, low = max(first, second), min(first, second)
        expected = stats.beta(high + 1, low + 1).sf(0.5) >= 0.95
        assert stopping.adaptive_consistency([0] * first + [1] * second + [-1] * 20) == expected


def test_esc_needs_a_whole_window_of_one_answer():
    ids = [0, 1, 1, 1, 1, 1, 1, 1, 1, 1]
    assert [n for n in range(1, 11) if stopping.unanimous_window(ids[:n])] == [10]
    assert not stopping.unanimous_window([-1] * 5)
