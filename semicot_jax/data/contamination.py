"""Finds the test questions that have a near copy in the training data or the demonstrations."""

import re
from collections.abc import Iterable, Sequence

from semicot_jax.records import Question

NGRAM = 13
_WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]|[^\W\u0e00-\u9fff]+|\w")
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")


def near_copies(test: Sequence[Question], seen: Iterable[Question]) -> list[bool]:
    """Returns whether each test question shares 13 consecutive words with one in `seen`.

    All numbers count as the same word. A question of fewer than 13 words must match as a whole.
    """
    ngrams = [_ngrams(question) for question in test]
    wanted = set().union(*ngrams)
    found = {gram for question in seen for gram in _ngrams(question) & wanted} if test else set()
    return [not found.isdisjoint(each) for each in ngrams]


def _ngrams(question: Question) -> set[tuple[str, ...]]:
    words = _WORD.findall(_NUMBER.sub("0", question.text.casefold()))
    return {tuple(words[start : start + NGRAM]) for start in range(max(1, len(words) - NGRAM + 1))}
