import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from semicot_jax.answers import TASKS
from semicot_jax.consensus.certificate import GRID, certify, count, labels_short
from semicot_jax.consensus.decision import decide
from semicot_jax.data.formats.chains_file import read_chains
from semicot_jax.settings import Gate

SPLITS = 1000


def counts(*groups):
    """Returns the counts for groups of questions, each given as (entropy, right, wrong)."""
    pairs = [(e, ok) for e, right, wrong in groups for ok in [True] * right + [False] * wrong]
    return count(np.array([e for e, _ in pairs]), np.array([ok for _, ok in pairs], bool))


@pytest.mark.parametrize(
    ("target", "wrong", "needed"), [(0.9, 0, 29), (0.9, 1, 46), (0.95, 0, 59), (0.95, 1, 93)]
)
def test_needs_exactly_the_questions_that_scipys_test_does(target, wrong, needed):
    for total, passes in [(needed - 1, False), (needed, True)]:
        test = stats.binomtest(total - wrong, total, target, alternative="greater")
        found = certify(counts((0, total - wrong, wrong)), target) is not None
        assert found == passes == (test.pvalue <= 0.05)
    assert labels_short(counts((0, 20, wrong)), target) == needed - 20 - wrong


def test_stops_at_the_first_failure_though_a_looser_threshold_would_pass():
    assert GRID[certify(counts((0, 30, 0), (0.3, 0, 3), (0.6, 500, 0)), 0.9)] == 0.25


def test_starts_where_enough_are_accepted():
    assert GRID[certify(counts((0, 5, 0), (0.2, 30, 0), (0.5, 0, 9), (np.inf, 0, 9)), 0.9)] == 0.45


@given(st.lists(st.tuples(st.sampled_from([0, 0.2, 0.5]), st.integers(0, 25), st.integers(0, 2))))
def test_the_labels_short_are_the_fewest_that_could_do(groups):
    short = labels_short(counts(*groups), 0.85)
    passes = [certify(counts(*groups, (0, more, 0)), 0.85) is not None for more in range(short + 1)]
    assert passes == [False] * short + [True]


@pytest.mark.parametrize(
    ("right", "size"),
    [
        (lambda entropy: 1 - 0.5 * entropy, 300),
        (lambda entropy: 0 * entropy + 0.899, 100),  # every threshold misses, and only just
        (lambda entropy: 0 * entropy + 0.899, 2000),
        (lambda entropy: 0.89 + 0.09 * np.cos(12 * entropy), 500),
    ],
)
def test_misses_a_simulated_target_at_most_once_in_twenty(right, size):
    rng, fine = np.random.default_rng(0), np.linspace(0, 1, 2001)
    truth, misses = [right(fine[fine <= threshold]).mean() for threshold in GRID], 0
    for _ in range(SPLITS):
        entropy = rng.choice(fine, size)
        place = certify(count(entropy, rng.random(size) < right(entropy)), 0.9)
        misses += place is not None and truth[place] < 0.9
    assert misses <= 0.05 * SPLITS


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("gsm8k_k4", "number"),
        ("multiarith_k3", "number"),
        ("aqua_k7", "choice"),
        ("last_letters_k40", "text"),
    ],
)
def test_keeps_its_promise_on_recorded_chains(shared, name, kind):
    pool = read_chains(f"{shared}/data/recorded/{name}.jsonl")
    decisions = list(decide(pool, TASKS[kind], Gate()))
    entropy = np.array([d.entropy if d.clear else np.inf for d in decisions])
    correct = np.array([d.is_right(d.majority) for d in decisions])
    whole, rng = count(entropy, correct), np.random.default_rng(0)
    halves = [rng.permutation(len(entropy))[: len(entropy) // 2] for _ in range(SPLITS)]
    for target in (0.8, 0.85, 0.9, 0.95):
        places = [certify(count(entropy[half], correct[half]), target) for half in halves]
        places = np.array([place for place in places if place is not None], int)
        misses = sum(1 - whole.wrong[places] / whole.accepted[places] < target)
        coverage = whole.accepted[places].sum() / max(1, len(places)) / len(entropy)
        print(f"{name} {target}: certified {len(places)}, missed {misses}, coverage {coverage:.1%}")
        assert misses <= 0.05 * SPLITS
        if (name, target) == ("last_letters_k40", 0.85):
            assert len(places) >= 0.8 * SPLITS
            assert coverage > whole.accepted[0] / len(entropy)


def test_one_early_error_does_not_end_the_testing_at_a_large_k():
    assert certify(counts((0, 29, 1), (0.1, 300, 0), (0.5, 670, 0)), 0.9) == len(GRID) - 1
