"""The strategies that choose which kept chains become demonstrations.

A strategy takes the candidates, the number to choose and a seed. It returns the demonstrations, or
a function that chooses them for each question. Similarity is the cosine of TF-IDF vectors. If the
candidates have classes, a strategy's best candidate of each class goes before its others.
"""

import random
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from semicot_jax.answers import Task
from semicot_jax.data.similarity import Embedder, k_means, trigrams, words
from semicot_jax.labeling.classes import class_finder
from semicot_jax.records import Question


class Candidate(NamedTuple):
    """An accepted question, with its best chain, and its class if the classes are to be covered."""

    entropy: float
    example: Question
    class_name: str = ""


# The demonstrations for all questions, or a function that returns those for one question.
Choice = list[Question] | Callable[[Question], list[Question]]

_MOST_CANDIDATES = 10_000
_STEP_END = re.compile(r"[.!?]\s|\n|。")
_SIMPLE_WORDS, _SIMPLE_STEPS = 60, 5
_TRADE_OFF = 0.2


def lowest_entropy(candidates: Sequence[Candidate], count: int, seed: int) -> Choice:
    """Returns the candidates with the lowest answer entropy, and breaks ties at random."""
    ranked = sorted(_shuffled(candidates, seed), key=lambda each: round(each.entropy, 5))
    return _varied(ranked, count)


def at_random(candidates: Sequence[Candidate], count: int, seed: int) -> Choice:
    """Returns a random sample of the candidates."""
    return _varied(_shuffled(candidates, seed), count)


def nearest(candidates: Sequence[Candidate], count: int, seed: int) -> Choice:
    """Returns a function that chooses the candidates most similar to a question, nearest last."""
    candidates, embed = _embedded(candidates, seed)
    classes = _class_ids(candidates)

    def choose(question: Question) -> list[Question]:
        order = np.argsort(-(embed.corpus @ embed(question.text)).round(5), kind="stable")
        chosen = order[_varied_places(classes[order], count)]
        return [candidates[index].example for index in chosen[::-1]]

    return choose


def auto_cot(candidates: Sequence[Candidate], count: int, seed: int) -> Choice:
    """Returns one candidate from each k-means cluster, as in Auto-CoT (Zhang et al. 2022).

    That is the most central candidate with at most 60 words in its question and 5 steps in its
    chain. If a cluster has none that simple, it is the most central of all.
    """
    candidates, embed = _embedded(candidates, seed)
    clusters, distances = k_means(embed.corpus, count, seed)
    best: dict[int, int] = {}
    not_simple = np.array([not _is_simple(each.example) for each in candidates])
    order = np.lexsort((distances, not_simple)).tolist()
    for index in order:
        best.setdefault(clusters[index], index)
    ranked = dict.fromkeys([*best.values(), *order])
    return _varied([candidates[index] for index in ranked], len(best))


def cosp(candidates: Sequence[Candidate], count: int, seed: int) -> Choice:
    """Returns candidates that are chosen greedily, as in COSP (Wan et al. 2023).

    Each has the least z(entropy) + 0.2 z(repetition) + 0.2 z(similarity), where z is the standard
    score. Repetition is the share of the chain's trigrams that repeat, and similarity is the
    question's largest to any question already chosen.
    """
    candidates, embed = _embedded(candidates, seed)
    repetition = [trigrams(each.example.chain or "")[1] for each in candidates]
    cost = _z([each.entropy for each in candidates]) + _TRADE_OFF * _z(repetition)
    similarity, taken = np.zeros(len(cost)), []
    for _ in range(min(count, len(cost))):
        taken.append(best := int(np.argmin(cost + _TRADE_OFF * _z(similarity))))
        cost[best], similarity = np.inf, np.maximum(similarity, embed.corpus @ embed.corpus[best])
    ranked = dict.fromkeys([*taken, *np.argsort(cost + _TRADE_OFF * _z(similarity)).tolist()])
    return _varied([candidates[index] for index in ranked], count)


STRATEGIES: dict[str, Callable[[Sequence[Candidate], int, int], Choice]] = {
    "lowest_entropy": lowest_entropy,
    "random": at_random,
    "nearest": nearest,
    "auto_cot": auto_cot,
    "cosp": cosp,
}


def with_classes(candidates: Sequence[Candidate], task: Task) -> Sequence[Candidate]:
    """Returns the candidates with the classes of their pseudo-labels, if the task has classes."""
    examples = [each.example for each in candidates]
    if not (class_of := class_finder(task, examples, lambda example: example.answer)):
        return candidates
    return [each._replace(class_name=class_of(each.example)) for each in candidates]


def _varied(ranked: Sequence[Candidate], count: int) -> list[Question]:
    """Returns `count` of the ranked candidates: the first of each class, and then the next best."""
    return [ranked[place].example for place in _varied_places(_class_ids(ranked), count)]


def _varied_places(classes: np.ndarray, count: int) -> np.ndarray:
    is_repeat = np.ones(len(classes), bool)
    is_repeat[np.unique(classes, return_index=True)[1]] = False
    return np.argsort(is_repeat, kind="stable")[:count]


def _class_ids(candidates: Sequence[Candidate]) -> np.ndarray:
    ids: dict[str, int] = {}
    return np.array([ids.setdefault(each.class_name, len(ids)) for each in candidates], int)


def _shuffled(candidates: Sequence[Candidate], seed: int) -> list[Candidate]:
    random.Random(seed).shuffle(shuffled := list(candidates))
    return shuffled


def _embedded(candidates: Sequence[Candidate], seed: int) -> tuple[list[Candidate], Embedder]:
    """Returns a random subset of the candidates, and an embedder whose corpus is their text."""
    shuffled = _shuffled(candidates, seed)
    some = [shuffled[at] for at in _varied_places(_class_ids(shuffled), _MOST_CANDIDATES)]
    return some, Embedder([each.example.text for each in some])


def _is_simple(example: Question) -> bool:
    steps = sum(bool(part.strip()) for part in _STEP_END.split(example.chain or "")) - 1
    return len(words(example.text)) <= _SIMPLE_WORDS and steps <= _SIMPLE_STEPS


def _z(values: Sequence[float] | np.ndarray) -> np.ndarray:
    """Returns the standard scores of the values."""
    rounded = np.round(values, 5)  # otherwise float noise among equal values would be scaled up
    return (rounded - rounded.mean()) / max(rounded.std(), 1e-6)
