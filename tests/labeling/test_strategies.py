"""The strategies that choose demonstrations."""

import pytest

from semicot_jax.labeling.demonstrations import STRATEGIES, Candidate
from semicot_jax.records import Question

PLAIN = "She had five pens and bought two more so she has seven"
TOPICS = ("trains leave stations at noon", "bakers sell warm bread", "gardeners plant tall trees")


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


def test_cosp_avoids_entropy_repetition_and_similarity():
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
def test_fewer_candidates_than_demonstrations_are_all_taken(name):
    choice = STRATEGIES[name]([candidate(1, "?")], 4, 0)
    assert ids(choice(Question("", "!")) if callable(choice) else choice) == [1]
