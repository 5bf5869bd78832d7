"""Reads a numeric answer as its shortest exact decimal, or else as a fraction."""

import re

from semicot_jax.answers.parsing import conclusion, ranking
from semicot_jax.answers.parsing.markup import plain
from semicot_jax.answers.parsing.numerals import DATE, Numeral, canonical, find_numerals, spaced
from semicot_jax.answers.parsing.prose import REFUSAL, UNUSABLE, closing_sentences, without_reason
from semicot_jax.answers.parsing.quantities import OPERATOR, settled_value
from semicot_jax.answers.units import unit_at, with_unit
from semicot_jax.records import Question

_BARE_INTEGER = re.compile(r"(\$)?(0|[1-9][0-9]{0,17})\.?")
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
_VERB = re.compile(r" (?:has|have|contains|is|can|goes|leaves|divided|factors)\b")
_CURRENCY = re.compile(r"[€£](?= ?\d)")
_TERM_END = re.compile(r"[,;]\s|\s(?:and|so|then|after|with)\s")


def stated(statement: str, question: Question, context: str = "") -> str | None:
    """Returns the number that opens a statement, or else the likeliest answer among its numbers."""
    if bare := _BARE_INTEGER.fullmatch(statement):
        return with_unit(bare[2], bare[1])
    text = spaced(without_reason(plain(statement)))
    numerals = find_numerals(text)
    if numerals and _opens_with_answer(text, numerals, question):
        return _as_answer(text, numerals, _end_of_equation(text, numerals), question, statement)
    if (ordinal := _ORDINAL.fullmatch(text)) and not DATE.search(text):
        return ordinal[1]
    if REFUSAL.search(text) or _NO_VALUE.fullmatch(text):
        return UNUSABLE
    if not numerals or _COMMENT.match(text):
        return None
    if _METHOD.match(text) and not _OUTCOME.search(text):
        return None
    index = ranking.choose(text, numerals, question, lambda: closing_sentences(context))
    return None if index is None else _as_answer(text, numerals, index, question, statement)


def inferred(text: str, question: Question) -> str | None:
    """Returns the number that the chain's closing sentences arrive at."""
    found = conclusion.find(sentences := closing_sentences(text), question)
    return _as_answer(*found, question, sentences[-1]) if found else None


def _opens_with_answer(text: str, numerals: list[Numeral], question: Question) -> bool:
    """Returns False if a number from the question is only the subject, as in "36 has 9 factors"."""
    first = numerals[0]
    is_subject = len(numerals) > 1 and _VERB.match(text, first.end)
    if is_subject and first.value in ranking.question_facts(question.text).givens:
        return False
    return bool(_FILLER.fullmatch(text, 0, first.start))


def _as_answer(
    text: str, numerals: list[Numeral], index: int, question: Question, written: str
) -> str:
    """Returns a numeral of a plain text with its unit. `written` still has its dollar signs."""
    if (value := settled_value(text, numerals, index, question)) is None:
        return UNUSABLE
    own, start, end = numerals[index]
    if value != own:  # a compound amount, which is now in the unit that the question asks for
        return canonical(value)
    digits = text[start:end]
    # Dollar signs that come in pairs may enclose a formula instead.
    is_money = f"\\${digits}" in written or (f"${digits}" in written and written.count("$") % 2)
    currency = "$" if is_money else _CURRENCY.search(text[max(0, start - 2) : start + 2])
    if currency:
        return with_unit(canonical(value), currency[0])
    unit = unit_at(text, end)
    return with_unit(canonical(value), unit["unit"] if unit else None)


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
