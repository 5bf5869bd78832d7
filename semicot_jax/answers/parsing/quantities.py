"""Decides whether a numeral stands alone, or is part of a hedge, range, sum or compound amount."""

import re
from fractions import Fraction

from semicot_jax.answers.parsing.numerals import Numeral, canonical
from semicot_jax.records import Question

OPERATOR = re.compile(r"[+*×÷^]|\s[-/]\s|^-$|^\s?x\s|\sx\s|\b(?:plus|minus|times|divided by)\b")
_BARE_OPERATOR = re.compile(
    r"[\s)%]*+(?:[-+*×÷/x]|plus|minus|times|divided by|multiplied by)[\s(]*+", re.IGNORECASE
)
_ALTERNATIVE = re.compile(
    r"\s?(?P<unit>[^\s\d,(]{0,20}),?\s?\(?(?:or|或)(?: maybe| perhaps| possibly)?"
    r"(?P<rounded> about| approximately| roughly)?\s*"
)
_RANGE_OR_LIST = re.compile(r"%?\s*(?:to|and|,|, and|±)\s*")
_UNIT = re.compile(r"\s?([^\W\d]+|%)")
_UNKNOWN = re.compile(r"[xyn]\b|\s?[-+*/×]\s?[a-z]\b(?<!/[smhdlg])|!(?=\s?[-+*/=])")
_LOOSE_SIGN = re.compile(r"(?:^|[=:]|\b(?:is|be))\s?- \Z")  # this may be a minus or a dash
_DIGIT_GROUP = re.compile(r"\d \d{3}(?![\d/])")  # "1 200" may be one number or two
_MULTIPLES = frozenset({"dozen", "grand", "bn", "mn", "third", "tenth", "hundredth", "thousandth"})
_COMPOUNDS = {
    ("hour", "minute"): 60,
    ("minute", "second"): 60,
    ("dollar", "cent"): 100,
    ("feet", "inche"): 12,
    ("foot", "inche"): 12,
    ("pound", "ounce"): 16,
    ("week", "day"): 7,
    ("year", "month"): 12,
}
_COMPOUND_GAP = re.compile(r" [a-z]+,?(?: and)? ")
_ASKED_UNIT = re.compile(r"\b(?:how many(?: more)?|in) ([a-z]+)", re.IGNORECASE)


def settled_value(
    text: str, numerals: list[Numeral], index: int, question: Question
) -> Fraction | None:
    """Returns the value of `numerals[index]`, or None if it is only a part of the answer.

    For example, the 4 of "4 or 9", "4 to 6" and "4 + 5" gives None. A compound amount, such as "2
    hours 30 minutes", is converted to one unit.
    """
    chosen = numerals[index]
    if chosen.value is None or _UNKNOWN.match(text, chosen.end):
        return None
    if _LOOSE_SIGN.search(text, max(0, chosen.start - 6), chosen.start):
        return None
    if (unit := _unit(text, chosen)) in _MULTIPLES and not _counts_in(unit, question):
        return None
    for first in range(max(0, index - 1), min(index + 1, len(numerals) - 1)):
        left, right = numerals[first], numerals[first + 1]
        gap = text[left.end : right.start]
        units = _unit(text, left), _unit(text, right)
        if units in _COMPOUNDS and _COMPOUND_GAP.fullmatch(gap):
            return _compound(left, right, units, question)
        if _BARE_OPERATOR.fullmatch(gap) or _DIGIT_GROUP.match(text, left.end - 1):
            return None
        if _RANGE_OR_LIST.fullmatch(gap) and _is_series(text, left, right, gap):
            return None
        alternative = _ALTERNATIVE.fullmatch(gap)
        if alternative and not _restates(left, right, units, alternative):
            return None
    return chosen.value


def _unit(text: str, numeral: Numeral) -> str:
    unit = _UNIT.match(text, numeral.end)
    return unit[1].lower().removesuffix("s") if unit else ""


def _asked_units(question: Question) -> list[str]:
    return [unit.lower() for unit in _ASKED_UNIT.findall(question.text[-300:])]


def _counts_in(unit: str, question: Question) -> bool:
    """Returns whether the question asks for this unit. For "how many dozens?", "2 dozen" is 2."""
    return any(asked.startswith(unit) for asked in _asked_units(question))


def _is_series(text: str, left: Numeral, right: Numeral, gap: str) -> bool:
    """Returns True for "4 to 6" and "4, 5", but not for "from 4 to 6" or "of 20, 5 are red"."""
    before = text[: left.start].rstrip().lower()
    if "to" in gap:
        return not before.endswith(("from", "add", "adding", "round", "rounding"))
    if gap.startswith(",") and _unit(text, right):
        return False  # the comma begins a new clause, as in "12, and 8 are gone"
    return not any(map(str.isalpha, before)) or before.endswith(("between", " are"))


def _restates(
    left: Numeral, right: Numeral, units: tuple[str, str], alternative: re.Match[str]
) -> bool:
    """Returns whether "A or B" gives one amount twice: "3/4 or 75%", "2 hours, or 120 minutes"."""
    if left.value is None or right.value is None:
        return False
    if left.value == right.value or alternative["rounded"]:
        return True
    if "%" in units and units[0] != units[1]:
        return left.value * 100 == right.value or left.value == right.value * 100
    if alternative["unit"] and units[1] and units[0] != units[1]:
        return True
    is_fraction = "/" in canonical(left.value)
    return is_fraction and abs(left.value - right.value) < Fraction(1, 100)


def _compound(
    large: Numeral, small: Numeral, units: tuple[str, str], question: Question
) -> Fraction | None:
    """Returns an amount such as "2 hours 30 minutes" in the unit that the question asks for."""
    if large.value is None or small.value is None:
        return None
    in_small = large.value * _COMPOUNDS[units] + small.value
    for asked in reversed(_asked_units(question)):
        if (unit := asked.removesuffix("s")) in units:
            return in_small if unit == units[1] else in_small / _COMPOUNDS[units]
    return in_small / 100 if units[0] == "dollar" else None
