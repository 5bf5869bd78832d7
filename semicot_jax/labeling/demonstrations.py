"""Which kept chains to show as demonstrations."""

import random
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from semicot_jax.data.similarity import Embedder, k_means, trigrams, words
from semicot_jax.records import Question


class Candidate(NamedTuple):
    """An accepted question, with its best chain."""

    entropy: float
    example: Question


Choice = list[Question] | Callable[[Question], list[Question]]  # for all questions, or for each

_MOST_CANDIDATES = 10_000
_STEP_END = re.compile(r"[.!?]\s|\n|。")
_SIMPLE_WORDS, _SIMPLE_STEPS = 60, 5
_TRADE_OFF = 0.2


def lowest_entropy(candidates: Sequence[Candidate], count: int, seed: int) -> Choice:
    """Ties fall at random."""
    ranked = sorted(_shuffled(candidates, seed), key=lambda each: round(each.entropy, 5))
    return _examples(ranked[:count])


def at_random(candidates: Sequence[Candidate], count: int, seed: int) -> Choice:
    return _examples(_shuffled(candidates, seed)[:count])


def nearest(candidates: Sequence[Candidate], count: int, seed: int) -> Choice:
    """The most similar questions, the nearest last."""
    candidates, embed = _embedded(candidates, seed)

    def choose(question: Question) -> list[Question]:
        order = np.argsort(-(embed.corpus @ embed(question.text)).round(5), kind="stable")
        return [candidates[index].example for index in order[:count][::-1]]

    return choose


def auto_cot(candidates: Sequence[Candidate], count: int, seed: int) -> Choice:
    """Zhang et al. 2022: of each cluster of questions, the most central simple one."""
    candidates, embed = _embedded(candidates, seed)
    clusters, distances = k_means(embed.corpus, count, seed)
    best: dict[int, Candidate] = {}
    involved = np.array([not _is_simple(each.example) for each in candidates])
    for index in np.lexsort((distances, involved)):
        best.setdefault(clusters[index], candidates[index])
    return _examples(list(best.values()))


def cosp(candidates: Sequence[Candidate], count: int, seed: int) -> Choice:
    """Wan et al. 2023: greedily the least z(entropy) + 0.2 z(repetition) + 0.2 z(likeness)."""
    candidates, embed = _embedded(candidates, seed)
    repetition = [trigrams(each.example.chain or "")[1] for each in candidates]
    cost = _z([each.entropy for each in candidates]) + _TRADE_OFF * _z(repetition)
    likeness, taken = np.zeros(len(cost)), []
    for _ in range(min(count, len(cost))):
        taken.append(best := int(np.argmin(cost + _TRADE_OFF * _z(likeness))))
        cost[best], likeness = np.inf, np.maximum(likeness, embed.corpus @ embed.corpus[best])
    return _examples([candidates[index] for index in taken])


STRATEGIES: dict[str, Callable[[Sequence[Candidate], int, int], Choice]] = {
    "lowest_entropy": lowest_entropy,
    "random": at_random,
    "nearest": nearest,
    "auto_cot": auto_cot,
    "cosp": cosp,
}


def _examples(chosen: Sequence[Candidate]) -> list[Question]:
    return [each.example for each in chosen]


def _shuffled(candidates: Sequence[Candidate], seed: int) -> list[Candidate]:
    random.Random(seed).shuffle(shuffled := list(candidates))
    return shuffled


def _embedded(candidates: Sequence[Candidate], seed: int) -> tuple[list[Candidate], Embedder]:
    some = _shuffled(candidates, seed)[:_MOST_CANDIDATES]
    return some, Embedder([each.example.text for each in some])


def _is_simple(example: Question) -> bool:
    steps = sum(bool(part.strip()) for part in _STEP_END.split(example.chain or "")) - 1
    return len(words(example.text)) <= _SIMPLE_WORDS and steps <= _SIMPLE_STEPS


def _z(values: Sequence[float] | np.ndarray) -> np.ndarray:
    rounded = np.round(values, 5)  # or float noise among equal values would be scaled up
    return (rounded - rounded.mean()) / max(rounded.std(), 1e-6)
