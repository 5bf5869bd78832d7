"""Orders the chains that give a question's answer, the best to learn from first."""

from collections.abc import Sequence
from typing import NamedTuple

from semicot_jax.data.similarity import overlap, trigrams

_DIVERSE = 8  # places filled with an eye to those before; the rest follow on merit
_LIKENESS = 0.5


class ChainQuality(NamedTuple):
    text: str
    checked: bool  # the audit found equations, and all of them right
    unasked: bool  # it stated its answer without the follow-up
    confidence: float  # from 0 to 1


def rank(chains: Sequence[ChainQuality]) -> list[int]:
    """Checked before unchecked and unasked before asked; within those, greedily by

    confidence - repetition - 0.5 × the largest overlap with a chain already taken.
    """
    if len(chains) < 2:
        return list(range(len(chains)))
    runs, repetition = zip(*(trigrams(chain.text) for chain in chains), strict=True)
    likeness, left = [0.0] * len(chains), list(range(len(chains)))
    taken: list[int] = []

    def merit(index: int) -> tuple[bool, bool, float]:
        _, checked, unasked, confidence = chains[index]
        return checked, unasked, confidence - repetition[index] - _LIKENESS * likeness[index]

    while left and len(taken) < _DIVERSE:
        taken.append(best := max(left, key=merit))
        left.remove(best)
        for index in left:
            likeness[index] = max(likeness[index], overlap(runs[index], runs[best]))
    return taken + sorted(left, key=merit, reverse=True)
