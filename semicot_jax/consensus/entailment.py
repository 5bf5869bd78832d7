"""Joins clusters of free-text answers that entail each other (Kuhn et al. 2023)."""

import collections
import itertools
from collections.abc import Collection, Sequence

_MOST_WORDINGS = 16  # of one question, the most frequent; the pairs grow with their square


def _by_size(answer_ids: Sequence[int]) -> list[int]:
    sizes = collections.Counter(answer for answer in answer_ids if answer >= 0)
    return [answer for answer, _ in sizes.most_common(_MOST_WORDINGS)]


def pairs(answer_ids: Sequence[int]) -> list[tuple[int, int]]:
    """The clusters to compare, the larger first."""
    return list(itertools.combinations(_by_size(answer_ids), 2))


def merge(answer_ids: Sequence[int], equivalent: Collection[tuple[int, int]]) -> list[int]:
    """A cluster joins the largest one that it equals, and takes its id.

    It must equal that one itself: a judge's verdicts need not be transitive.
    """
    founders: list[int] = []
    joined = {}
    for answer in _by_size(answer_ids):
        joined[answer] = next((f for f in founders if (f, answer) in equivalent), answer)
        if joined[answer] == answer:
            founders.append(answer)
    return [joined.get(answer, answer) for answer in answer_ids]
