"""Finds the sentence and the number that a chain concludes with, when it has no marker."""

import re

from semicot_jax.answers.parsing.markup import plain
from semicot_jax.answers.parsing.numerals import Numeral, find_numerals, spaced
from semicot_jax.answers.parsing.prose import CONCLUDING, REFUSAL
from semicot_jax.answers.parsing.ranking import PIVOT, choose, last_results, question_facts
from semicot_jax.records import Question

_SENTENCES_SEARCHED = 3

_CHECK = re.compile(
    r"\W*(?:(?:to |let's |let me |we can )?(?:double[- ])?(?:check|verif|confirm)|note\b)",
    re.IGNORECASE,
)
_PLAN = re.compile(
    r"(?:(?:now|next),? we (?:can|need to|will)|(?:now,? )?let's|(?:so, )?to)"
    r" (?:proceed|calculate|determine|find|compute)\b(?!.*(?:[=:]|\b(?:get|gives|is|are) \d))",
    re.IGNORECASE,
)
_NOTHING = re.compile(r"\b(?:no|any|none|nothing)\b")
_BOLD = re.compile(r"\*\*([^*]{1,40})\*\*")


def find(sentences: list[str], question: Question) -> tuple[str, list[Numeral], int] | None:
    """Returns the concluding sentence as plain text, its numerals, and the answer's index."""
    sentences = _before_checking(sentences)
    for last in range(len(sentences) - 1, -1, -1)[:_SENTENCES_SEARCHED]:
        text = spaced(plain(sentences[last]))
        if REFUSAL.search(text) or (last == len(sentences) - 1 and _PLAN.match(text)):
            return None
        if _NOTHING.search(text) and last_results(sentences[: last + 1])[-1:] == [0]:
            return "0", find_numerals("0"), 0
        numerals = find_numerals(text)
        stressed = " ".join(_BOLD.findall(sentences[last]))
        index = choose(text, numerals, question, sentences[:last].copy, stressed)
        if index is None:
            continue
        # A number from the question is the answer only if the chain announces or computes it.
        value = numerals[index].value
        if (
            stressed
            or _announces(text, numerals[index])
            or value not in question_facts(question.text).givens
            or value in last_results(sentences[:last])
        ):
            return text, numerals, index
    return None


def _before_checking(sentences: list[str]) -> list[str]:
    """Drops a closing check ("Check: 38 + 12 = 50"), whose results are the question's numbers."""
    for index in range(len(sentences) - 1, 0, -1)[:_SENTENCES_SEARCHED]:
        if _CHECK.match(sentences[index]):
            return sentences[:index]
        if CONCLUDING.match(sentences[index]):
            break
    return sentences


def _announces(text: str, numeral: Numeral) -> bool:
    """Returns whether the sentence presents the numeral as a result, as "So it is 7" does."""
    is_bare = len(text.split()) <= 2
    return is_bare or bool(CONCLUDING.match(text) or PIVOT.match(text, 0, numeral.start))
