"""Ranks the chains that give one answer to a question by how good they are to learn from."""

from collections.abc import Sequence
from typing import NamedTuple

from semicot_jax.data.similarity import overlap, trigrams

_DIVERSE = 8  # so many chains are taken greedily, and the rest are sorted by their last score
_PENALTY = 0.5  # the weight of a chain's similarity to those already taken


class ChainQuality(NamedTuple):
    """What a chain is ranked by.

    Attributes:
        text: The chain's text.
        checked: Whether the audit found equations, and all of them are right.
        unprompted: Whether the chain stated its answer without the follow-up.
        confidence: The model's confidence in the chain, from 0 to 1.
    """

    text: str
    checked: bool
    unprompted: bool
    confidence: float


def rank(chains: Sequence[ChainQuality]) -> list[int]:
    """Returns the indices of the chains, the best first.

    Checked chains come first, and among equals the unprompted ones. Within those classes, chains
    are taken greedily by confidence - repetition - 0.5 × similarity. Repetition is the share of a
    chain's trigrams that repeat, and similarity is its largest overlap with a chain already taken.
    """
    if len(chains) < 2:
        return list(range(len(chains)))
    grams, repetition = zip(*(trigrams(chain.text) for chain in chains), strict=True)
    similarity, left = [0.0] * len(chains), list(range(len(chains)))
    taken: list[int] = []

    def score(index: int) -> tuple[bool, bool, float]:
        _, checked, unprompted, confidence = chains[index]
        return checked, unprompted, confidence - repetition[index] - _PENALTY * similarity[index]

    while left and len(taken) < _DIVERSE:
        taken.append(best := max(left, key=score))
        left.remove(best)
        for index in left:
            similarity[index] = max(similarity[index], overlap(grams[index], grams[best]))
    return taken + sorted(left, key=score, reverse=True)
