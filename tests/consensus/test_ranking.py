"""The confidence of a chain, and the ranking of a question's chains."""

import math

import pytest

from semicot_jax.consensus.confidence import confidence, vote_weights
from semicot_jax.consensus.ranking import ChainQuality, rank

PLAIN = "She had five pens and bought two more so she has seven"
OTHER = "Adding the new pens to the old ones gives a total of seven"


def test_confidence_is_that_of_the_least_sure_window():
    logprobs = [0, -1, -3, 0]
    assert [confidence(logprobs, w) for w in (None, 2, 99)] == pytest.approx(
        [math.exp(-1), math.exp(-2), math.exp(-1)]
    )
    assert vote_weights([[-1], [-2], [-math.inf], []]) == pytest.approx([1, 1 / math.e, 1e-6, 1e-6])


@pytest.mark.parametrize(
    ("worse", "better"),
    [
        ((PLAIN, False, True, 0.9), (OTHER, True, False, 0.1)),
        ((PLAIN, True, False, 0.9), (OTHER, True, True, 0.1)),
        ((PLAIN, True, True, 0.5), (OTHER, True, True, 0.6)),
        ((f"{PLAIN} {PLAIN}", True, True, 0.9), (OTHER, True, True, 0.7)),
    ],
)
def test_rank_prefers_checked_unprompted_confident_and_unrepeated(worse, better):
    assert rank([ChainQuality(*worse), ChainQuality(*better)]) == [1, 0]


def test_a_different_chain_comes_before_a_near_copy():
    texts = [(PLAIN, 0.9), (PLAIN + " now", 0.89), (OTHER, 0.7)]
    assert rank([ChainQuality(text, True, True, sure) for text, sure in texts]) == [0, 2, 1]
