"""Choosing among chains, demonstrations and wordings."""

import math

import pytest

from semicot_jax.consensus import entailment
from semicot_jax.consensus.confidence import confidence, vote_weights
from semicot_jax.consensus.ranking import Contender, rank
from semicot_jax.labeling.demonstrations import STRATEGIES, Candidate
from semicot_jax.records import Question

PLAIN = "She had five pens and bought two more so she has seven"
OTHER = "Adding the new pens to the old ones gives a total of seven"
TOPICS = ("trains leave stations at noon", "bakers sell warm bread", "gardeners plant tall trees")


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
def test_rank_prefers_sound_unasked_sure_and_unrepeated(worse, better):
    assert rank([Contender(*worse), Contender(*better)]) == [1, 0]


def test_a_different_chain_comes_before_a_near_copy():
    texts = [(PLAIN, 0.9), (PLAIN + " now", 0.89), (OTHER, 0.7)]
    assert rank([Contender(text, True, True, sure) for text, sure in texts]) == [0, 2, 1]


def candidate(name, text, entropy=0.0, chain="One step. The answer is 1."):
    return Candidate(entropy, Question(name, text, chain=chain))


def ids(examples):
    return [example.id for example in examples]


def test_lowest_entropy_sorts_and_random_does_not():
    pool = [candidate(n, f"question {n}", n / 100) for n in range(50)]
    assert ids(STRATEGIES["lowest_entropy"](pool, 3, 0)) == [0, 1, 2]
    assert len({tuple(ids(STRATEGIES["random"](pool, 3, seed))) for seed in (0, 0, 1)}) == 2


def test_nearest_depends_on_the_question_in_any_script():
    pool = [candidate(n, text) for n, text in enumerate([*TOPICS, "火车中午离开车站"])]
    choose = STRATEGIES["nearest"](pool, 2, 0)
    assert ids(choose(Question("", "How much bread do 3 bakers sell?")))[-1] == 1
    assert ids(choose(Question("", "两列火车")))[-1] == 3


def test_auto_cot_takes_a_simple_chain_of_each_cluster():
    pool = [
        candidate((topic, steps), f"{topic} {n}", chain="A step. " * steps + "The answer is 1.")
        for topic in TOPICS
        for n, steps in enumerate([9, 9, 5, 6])
    ]
    assert sorted(ids(STRATEGIES["auto_cot"](pool, 3, 0))) == sorted((t, 5) for t in TOPICS)


def test_cosp_avoids_entropy_repetition_and_likeness():
    pool = [
        candidate("unsure", TOPICS[2], 0.9, PLAIN),
        candidate("looping", "cats chase mice", 0.0, PLAIN * 9),
        candidate("trains", TOPICS[0], 0.0, PLAIN),
        candidate("trains", TOPICS[0] + " too", 0.0, PLAIN),
        candidate("bread", TOPICS[1], 0.0, PLAIN),
    ]
    for seed in range(5):
        assert sorted(ids(STRATEGIES["cosp"](pool, 2, seed))) == ["bread", "trains"]


@pytest.mark.parametrize("name", STRATEGIES)
def test_fewer_candidates_than_places_are_all_taken(name):
    choice = STRATEGIES[name]([candidate(1, "?")], 4, 0)
    assert ids(choice(Question("", "!")) if callable(choice) else choice) == [1]


def test_entailment_does_not_chain_clusters_together():
    answers = [2, 0, 0, 0, 1, 1, -1]
    assert entailment.pairs(answers) == [(0, 1), (0, 2), (1, 2)]
    assert entailment.merge(answers, {(0, 1), (1, 2)}) == [2, 0, 0, 0, 0, 0, -1]
