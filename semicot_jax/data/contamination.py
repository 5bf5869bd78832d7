"""Finds near copies of questions, and groups the questions that are made from one template."""

import re
from collections.abc import Iterable, Sequence

from scipy.cluster.hierarchy import DisjointSet

from semicot_jax.records import Question

NGRAM = 13
_WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]|[^\W\u0e00-\u9fff]+|\w")
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_NAME = re.compile(r"\b(?:[A-Z]\w*|s?he|hi[ms]|hers?|(?:him|her)self)\b")


def near_copies(test: Sequence[Question], seen: Iterable[Question]) -> list[bool]:
    """Returns whether each test question shares 13 consecutive words with one in `seen`.

    All numbers count as the same word. A question of fewer than 13 words must match as a whole.
    """
    ngrams = [_ngrams(question.text) for question in test]
    wanted = set().union(*ngrams)
    found = {gram for each in seen for gram in _ngrams(each.text) & wanted} if test else set()
    return [not found.isdisjoint(each) for each in ngrams]


def templates(questions: Sequence[Question]) -> list[int]:
    """Returns a number for each question, which it shares with all questions of its template.

    A template holds a question's near copies, their near copies, and so on. Here two questions are
    also near copies if they would be with the same capitalized words and the same English pronouns,
    since a template's questions often differ in their names.
    """
    groups, first = DisjointSet(range(len(questions))), dict[int, int]()
    for number, question in enumerate(questions):
        if question.text:
            for gram in _ngrams(question.text) | _ngrams(_NAME.sub("_", question.text)):
                groups.merge(first.setdefault(hash(gram), number), number)
    return [groups[number] for number in range(len(questions))]


def _ngrams(text: str) -> set[tuple[str, ...]]:
    words = _WORD.findall(_NUMBER.sub("0", text.casefold()))
    return {tuple(words[start : start + NGRAM]) for start in range(max(1, len(words) - NGRAM + 1))}
