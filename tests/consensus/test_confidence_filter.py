"""DeepConf's filter, by which only a question's most confident chains vote."""

import collections
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from semicot_jax.answers import TASKS
from semicot_jax.consensus.decision import decide
from semicot_jax.records import Chain, Question, Sampled
from semicot_jax.settings import Gate


def decided(answers, confidences, **fields):
    chains = tuple(
        Chain(f"The answer is {answer}." if answer else "Hm", "stop", (math.log(confidence),))
        for answer, confidence in zip(answers, confidences, strict=True)
    )
    gate = Gate(**{"signal": "deepconf", "max_entropy": 0} | fields)
    return next(decide([Sampled(Question(0, "How many?"), chains)], TASKS["number"], gate))


@given(
    st.lists(st.integers(1, 3), min_size=16, max_size=16),
    st.permutations([1 / n for n in range(1, 17)]),
    st.sampled_from([0.1, 0.5, 0.9, 1.0]),
)
def test_the_chains_above_the_percentile_vote_by_their_confidence(answers, confidences, share):
    least, votes = np.percentile(confidences, 100 * (1 - share)), collections.Counter()
    voters = [(str(a), c) for a, c in zip(answers, confidences, strict=True) if c >= least]
    for answer, confidence in voters:
        votes[answer] += confidence
    decision = decided(answers, confidences, top_share=share)
    expected = stats.entropy([*votes.values()], base=len(voters))
    assert decision.entropy == pytest.approx(expected, abs=1e-5)
    assert votes[decision.majority] == pytest.approx(max(votes.values()))
    shares = {decision.answers[i]: share for i, share in decision.vote_shares().items()}
    assert shares == pytest.approx({answer: v / votes.total() for answer, v in votes.items()})
    assert decision.majority_chain in decision.vote_shares()


def test_by_default_the_least_confident_of_eight_has_no_say():
    answers, confidences = [2, *[1] * 7], [0.5, *[0.9] * 7]
    assert decided(answers, confidences).accepted
    assert not decided(answers, confidences, top_share=1).accepted
    assert not decided(answers, confidences, signal="likelihood").accepted
    assert not decided([None, *answers[1:]], confidences).accepted


def test_two_chains_always_vote_and_only_those_that_vote_are_kept():
    texts = [f"Way {way}. The answer is 1." for way in "abcd"]
    chains = tuple(Chain(text, "stop", (-n,)) for n, text in enumerate(texts))
    pool, gate = [Sampled(Question(0, "How many?"), chains)], Gate(signal="deepconf", top_share=0.1)
    (decision,) = decide(pool, TASKS["number"], gate)
    assert [kept.question.chain for kept in decision.kept] == texts[:2]
