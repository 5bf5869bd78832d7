"""Evaluates arithmetic expressions without `eval`, and tracks the error of rounded operands."""

import math
import operator
from collections.abc import Sequence

Value = tuple[float, float]  # a number, and how far the number that was meant may be from it
Term = Value | str  # a number, a bracket, an operator or a percent sign

NEGATE = "~"
NOISE = 1e-10  # the relative error that floating point may add to a calculation

_BINDING = {"(": 0, "+": 1, "-": 1, "*": 2, "/": 2, NEGATE: 3, "^": 4}
_OPERATIONS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "^": math.pow,
}


def evaluate(terms: Sequence[Term]) -> Value | None:
    """Returns the value of a well-formed infix expression, or None if it is no finite float."""
    if len(terms) == 1 and not isinstance(terms[0], str):
        return terms[0]
    values: list[Value] = []
    pending = ["("]
    try:
        for term in (*terms, ")"):
            if not isinstance(term, str):
                values.append(term)
            elif term in ("(", NEGATE, "^"):  # these wait for what is on their right
                pending.append(term)
            elif term == "%":
                values[-1] = values[-1][0] / 100, values[-1][1] / 100
            else:
                binding = _BINDING.get(term, 1)
                while _BINDING[pending[-1]] >= binding:
                    _apply(pending.pop(), values)
                if term == ")":
                    pending.pop()
                else:
                    pending.append(term)
    except (ArithmeticError, ValueError):
        return None
    return values[0] if math.isfinite(sum(values[0])) else None


def _apply(sign: str, values: list[Value]) -> None:
    right, right_error = values.pop()
    if sign == NEGATE:
        values.append((-right, right_error))
        return
    left, left_error = values.pop()
    operation = _OPERATIONS[sign]
    result = operation(left, right)
    error = NOISE * abs(result) if abs(result) > 2**53 else 0  # smaller whole numbers are exact
    if left_error or right_error:
        error += abs(operation(left + left_error, right) - result)
        error += abs(operation(left, right + right_error) - result)
    values.append((result, error))
