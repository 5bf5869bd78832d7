"""Test questions that have a near copy among those trained on or shown."""

import re
from collections.abc import Iterable, Sequence

from semicot_jax.records import Question

RUN = 13
_WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]|[^\W\u0e00-\u9fff]+|\w")
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")


def near_copies(test: Sequence[Question], seen: Iterable[Question]) -> list[bool]:
    """Whether each shares 13 words in a row, numbers masked. A shorter one must match whole."""
    runs = [_runs(question) for question in test]
    wanted = set().union(*runs)
    found = {run for question in seen for run in _runs(question) & wanted} if test else set()
    return [not found.isdisjoint(each) for each in runs]


def _runs(question: Question) -> set[tuple[str, ...]]:
    words = _WORD.findall(_NUMBER.sub("0", question.text.casefold()))
    return {tuple(words[start : start + RUN]) for start in range(max(1, len(words) - RUN + 1))}
