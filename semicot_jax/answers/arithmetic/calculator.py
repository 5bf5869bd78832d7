"""Evaluates arithmetic expressions exactly, at a bounded cost and without `eval`."""

import operator
from collections.abc import Sequence
from fractions import Fraction
from typing import cast

Value = int | Fraction  # most steps are whole numbers, where `int` is many times faster
Term = Value | str  # a number, a bracket or an operator

MAX_BITS = 2048
NEGATE = "~"
FRACTION_BAR = "⁄"  # a division that binds first, as in "6 / 1/2"

_BINDING = {"(": 0, "+": 1, "-": 1, "*": 2, "/": 2, FRACTION_BAR: 3, NEGATE: 4, "^": 5}


def evaluate(terms: Sequence[Term]) -> Value | None:
    """Returns the value of a well-formed infix expression.

    It returns None for a division by zero, a root, or a value of more than `MAX_BITS` bits.
    """
    if len(terms) == 1 and not isinstance(terms[0], str):
        return terms[0]
    values: list[Value] = []
    pending = ["("]
    try:
        match terms:  # most steps are a single operation, which needs no stack
            case [left, str(sign), right] if sign in _OPERATIONS:
                return _bounded(_OPERATIONS[sign](cast(Value, left), cast(Value, right)))
        for term in (*terms, ")"):
            if not isinstance(term, str):
                values.append(term)
            elif term in ("(", NEGATE, "^"):  # these wait for what is on their right
                pending.append(term)
            else:
                binding = _BINDING.get(term, 1)
                while _BINDING[pending[-1]] >= binding:
                    _apply(pending.pop(), values)
                if term == ")":
                    pending.pop()
                else:
                    pending.append(term)
    except ArithmeticError:
        return None
    return values[0]


def _apply(sign: str, values: list[Value]) -> None:
    right = values.pop()
    values.append(_bounded(-right if sign == NEGATE else _OPERATIONS[sign](values.pop(), right)))


def _bounded(value: Value) -> Value:
    if _bits(value) > MAX_BITS:
        raise OverflowError
    return value


def _bits(value: Value) -> int:
    return value.numerator.bit_length() + value.denominator.bit_length()


def _divide(top: Value, bottom: Value) -> Value:
    whole, rest = divmod(top, bottom)
    return Fraction(top, bottom) if rest else whole


def _power(base: Value, exponent: Value) -> Value:
    if exponent.denominator != 1 or _bits(base) * abs(exponent.numerator) > MAX_BITS:
        raise OverflowError
    return Fraction(base) ** exponent.numerator


_OPERATIONS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _divide,
    FRACTION_BAR: _divide,
    "^": _power,
}
