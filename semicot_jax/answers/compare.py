"""Compares canonical answers with each other for voting, and with the gold answer for scoring."""

import operator
import re
from collections.abc import Callable, Sequence
from fractions import Fraction

from semicot_jax.answers.formulas import symbolic
from semicot_jax.answers.parsing.numerals import sole_number
from semicot_jax.answers.units import same_quantity, spelled, unit_of

Equality = Callable[[str, str], bool]

_LONG_DECIMAL = re.compile(r"-?\d+\.\d{10,}")
_FLOAT_DIGITS = range(15, 18)
_FLOAT_NOISE = Fraction(1, 10**14)


def same_expression(first: str, second: str) -> bool:
    """Returns whether two mathematical expressions are equivalent."""
    return _equivalent(first, second, in_either_order=True)


def matches_number(answer: str, gold: str, otherwise: Equality = same_quantity) -> bool:
    """Returns whether a number is the gold answer, forgiving the rounding of a printed float."""
    if _is_printed_float(gold) and not unit_of(gold):
        value, target = sole_number(answer), sole_number(gold)
        if value is not None and target is not None:
            return abs(value - target) <= abs(target) * _FLOAT_NOISE
    return otherwise(gold, answer)


def matches_expression(answer: str, gold: str) -> bool:
    """Returns whether a mathematical expression is equivalent to the gold answer."""
    return matches_number(answer, gold, _equivalent)


def cluster_ids(answers: Sequence[str | None], equivalent: Equality) -> list[int]:
    """Gives equal answers one id, counted from 0 in order of first appearance. None gets -1.

    An answer must equal every member of its cluster. So a bare 5 cannot unite 5 kN and 5 N.
    """
    ids: dict[str | None, int] = {None: -1}
    clusters: list[list[str]] = []
    wordings = [*map(spelled, answers)]
    for answer, wording in zip(answers, wordings, strict=True):
        if answer is None or wording in ids:
            continue
        others = () if equivalent is operator.eq else clusters  # `ids` has found any equal text
        equal = (i for i, each in enumerate(others) if all(equivalent(a, answer) for a in each))
        ids[wording] = next(equal, len(clusters))
        if ids[wording] == len(clusters):
            clusters.append([])
        clusters[ids[wording]].append(answer)
    return [ids[wording] for wording in wordings]


def _equivalent(gold: str, answer: str, in_either_order: bool = False) -> bool:
    """Compares plain numbers exactly, formulas by their values, and the rest with math-verify."""
    if unit_of(gold) and unit_of(answer):  # only plain numbers keep a unit
        return same_quantity(gold, answer)
    values = sole_number(gold), sole_number(answer)
    if gold == answer or None not in values:
        return values[0] == values[1]
    from semicot_jax.answers.formulas import shapes  # imported late, since it loads mpmath

    if (verdict := shapes.equal(gold, answer)) is not None:
        return verdict
    # math-verify is not symmetric, and a vote must not depend on which chain came first.
    return symbolic.equivalent(gold, answer) or (
        in_either_order and symbolic.equivalent(answer, gold)
    )


def _is_printed_float(gold: str) -> bool:
    """Returns whether a gold answer looks like a float, as AddSub's 0.3333333333333333 does."""
    digits = gold.replace(".", "").lstrip("-0")
    return len(digits) in _FLOAT_DIGITS and bool(_LONG_DECIMAL.fullmatch(gold))
