"""Reads a numeric answer as its shortest exact decimal, or else as a fraction."""

import re
from fractions import Fraction

from semicot_jax.answers.parsing import conclusion, ranking
from semicot_jax.answers.parsing.markup import plain
from semicot_jax.answers.parsing.numerals import Numeral, canonical, find_numerals, spaced
from semicot_jax.answers.parsing.prose import REFUSAL, UNUSABLE, closing_sentences, without_reason
from semicot_jax.answers.parsing.quantities import OPERATOR, settled_value
from semicot_jax.records import Question

_BARE_INTEGER = re.compile(r"\$?(0|[1-9][0-9]{0,17})\.?")
_ORDINAL = re.compile(r"(?:on |in )?the ([1-9][0-9]{0,8})(?:st|nd|rd|th)\b\D*")
_FILLER = re.compile(
    r"(?:[\s\"'(\[{~≈=+:€£¥₹]|about|approx(?:imately|\.)?|around|roughly|exactly|just|only|simply"
    r"|indeed|also|still|therefore|thus|then|equal to|a total of|either|between"
    r"|Rs\.?|USD|[a-z] ?=)*+",
    re.IGNORECASE,
)
_COMMENT = re.compile(
    r"(?:(?:in)?correct|right|wrong|reasonable|consistent|rounded|given in|in "
    r"|a multiple|even|odd)",
    re.IGNORECASE,
)
_NO_VALUE = re.compile(
    r"(?:greater|less|more|fewer|larger|smaller) than [^,]*|(?:none|infinite|infinity)\.?",
    re.IGNORECASE,
)
_METHOD = re.compile(r"(?:\w+ed|found|given) (?:by|as|using)\b|the (?:sum|product|difference)\b")
_OUTCOME = re.compile(r"=|\b(?:is|equals|gives|get|giving)\b")
_EQUALS = re.compile(r"=|≈|\b(?:equals|which is|is equal to)\b")
_TERM_END = re.compile(r"[,;]\s|\s(?:and|so|then|after|with)\s")


def stated(statement: str, question: Question, context: str = "") -> str | None:
    """Returns the number that opens a statement, or else the likeliest answer among its numbers."""
    if bare := _BARE_INTEGER.fullmatch(statement):
        return bare[1]
    text = spaced(without_reason(plain(statement)))
    numerals = find_numerals(text)
    if numerals and _FILLER.fullmatch(text, 0, numerals[0].start):
        return _as_answer(settled_value(text, numerals, _end_of_equation(text, numerals), question))
    if ordinal := _ORDINAL.fullmatch(text):
        return ordinal[1]
    if REFUSAL.search(text) or _NO_VALUE.fullmatch(text):
        return UNUSABLE
    if not numerals or _COMMENT.match(text):
        return None
    if _METHOD.match(text) and not _OUTCOME.search(text):
        return None
    index = ranking.choose(text, numerals, question, lambda: closing_sentences(context))
    return None if index is None else _as_answer(settled_value(text, numerals, index, question))


def inferred(text: str, question: Question) -> str | None:
    """Returns the number that the chain's closing sentences arrive at."""
    found = conclusion.find(closing_sentences(text), question)
    return _as_answer(settled_value(*found, question)) if found else None


def _as_answer(value: Fraction | None) -> str:
    return UNUSABLE if value is None else canonical(value)


def _end_of_equation(text: str, numerals: list[Numeral]) -> int:
    """Returns the index of the result if the statement opens like "9 + 8 = 17", and else 0."""
    result, working = 0, False
    for index in range(1, len(numerals)):
        gap = text[numerals[index - 1].end : numerals[index].start]
        equals = _EQUALS.search(gap)
        if not working and ("(" in gap.split("=")[0] and not OPERATOR.search(gap.split("(")[0])):
            break  # working in brackets only explains the number before it
        if equals and (working or not gap[: equals.start()].strip()):
            if not working and "%" in text[numerals[index].end :][:2]:
                break
            if not working and equals[0] == "≈":
                break  # the exact value is preferred to its rounding
            result, working = index, False
        elif _TERM_END.search(gap):
            break
        elif OPERATOR.search(gap) or gap.strip() in ("% of", "of", "/"):
            working = True
        elif not working:
            break
    return result
