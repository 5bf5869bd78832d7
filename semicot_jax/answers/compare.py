"""Compares canonical answers with each other for voting, and with the gold answer for scoring."""

import operator
import re
from collections.abc import Callable, Sequence
from fractions import Fraction

from semicot_jax.answers import symbolic
from semicot_jax.answers.parsing.numerals import sole_number

Equality = Callable[[str, str], bool]

_LONG_DECIMAL = re.compile(r"-?\d+\.\d{10,}")
_FLOAT_DIGITS = range(15, 18)
_FLOAT_NOISE = Fraction(1, 10**14)


def same_expression(first: str, second: str) -> bool:
    """Returns whether two mathematical expressions are equivalent."""
    # math-verify is not symmetric, and a vote must not depend on which chain came first.
    return first == second or _equivalent(first, second) or _equivalent(second, first)


def matches_number(answer: str, gold: str, otherwise: Equality = operator.eq) -> bool:
    """Returns whether a number is the gold answer, forgiving the rounding of a printed float."""
    if _is_printed_float(gold):
        value, target = sole_number(answer), sole_number(gold)
        if value is not None and target is not None:
            return abs(value - target) <= abs(target) * _FLOAT_NOISE
    return answer == gold or otherwise(gold, answer)


def matches_expression(answer: str, gold: str) -> bool:
    """Returns whether a mathematical expression is equivalent to the gold answer."""
    return matches_number(answer, gold, _equivalent)


def cluster_ids(answers: Sequence[str | None], equivalent: Equality) -> list[int]:
    """Gives equal answers one id, counted from 0 in order of first appearance. None gets -1."""
    ids: dict[str | None, int] = {None: -1}
    firsts: list[str] = []  # the first answer of each cluster
    for answer in answers:
        if answer is None or answer in ids:
            continue
        others = () if equivalent is operator.eq else firsts  # `ids` has found any equal text
        equal = (index for index, other in enumerate(others) if equivalent(other, answer))
        ids[answer] = next(equal, len(firsts))
        if ids[answer] == len(firsts):
            firsts.append(answer)
    return [ids[answer] for answer in answers]


def _equivalent(gold: str, answer: str) -> bool:
    """Compares two plain numbers exactly, and anything else with math-verify."""
    values = sole_number(gold), sole_number(answer)
    if None not in values:
        return values[0] == values[1]  # math-verify would round both to six places
    return symbolic.equivalent(gold, answer)


def _is_printed_float(gold: str) -> bool:
    """Returns whether a gold answer looks like a float, as AddSub's 0.3333333333333333 does."""
    digits = gold.replace(".", "").lstrip("-0")
    return len(digits) in _FLOAT_DIGITS and bool(_LONG_DECIMAL.fullmatch(gold))
