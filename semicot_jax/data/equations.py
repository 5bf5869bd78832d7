"""Spells out a benchmark's published equation, such as `70-x=27`, as a worked chain."""

import ast
import math
from fractions import Fraction

_SIGNS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}
_INVERSES = {"+": "-", "-": "+", "*": "/", "/": "*"}
_APPLY = {
    "+": Fraction.__add__,
    "-": Fraction.__sub__,
    "*": Fraction.__mul__,
    "/": Fraction.__truediv__,
}
_MAX_LENGTH = 200


def chain_from_equation(equation: str, answer: str) -> str | None:
    """Returns a chain with one step per operation, or None unless exact decimals give `answer`.

    >>> chain_from_equation("(x + 4) * 2.0 = 30", "11")
    'First, 30 / 2 = 15. Then, 15 - 4 = 11.'
    """
    steps: list[str] = []

    def step(left: Fraction, sign: str, right: Fraction) -> Fraction:
        result = _APPLY[sign](left, right)
        steps.append(f"{_decimal(left)} {sign} {_decimal(right)} = {_decimal(result)}.")
        return result

    def value(node: ast.expr) -> Fraction:
        if isinstance(node, ast.BinOp):
            return step(value(node.left), _SIGNS[type(node.op)], value(node.right))
        return Fraction(ast.unparse(node))  # this raises for anything but a number

    def solve(node: ast.expr, total: Fraction) -> Fraction:
        """Returns the value of the unknown, given that `node` equals `total`."""
        if isinstance(node, ast.Name):
            return total
        if not isinstance(node, ast.BinOp):
            raise ValueError("no unknown")
        sign = _SIGNS[type(node.op)]
        if _has_unknown(node.left):
            return solve(node.left, step(total, _INVERSES[sign], value(node.right)))
        if sign in "+*":
            return solve(node.right, step(total, _INVERSES[sign], value(node.left)))
        return solve(node.right, step(value(node.left), sign, total))

    try:
        sides = (equation if "=" in equation else f"x={equation}")[:_MAX_LENGTH].split("=")
        trees = [ast.parse(side.strip(), mode="eval").body for side in sides]
        known, unknown = sorted(trees, key=_has_unknown)
        reached = math.isclose(solve(unknown, value(known)), float(answer))
    except (SyntaxError, ValueError, KeyError, ZeroDivisionError):
        return None
    if not (steps and reached):
        return None
    return "First, " + " Then, ".join(steps) if steps[1:] else f"We compute {steps[0]}"


def _has_unknown(node: ast.expr) -> bool:
    return any(isinstance(part, ast.Name) for part in ast.walk(node))


def _decimal(number: Fraction) -> str:
    text = f"{float(number):.6f}".rstrip("0").rstrip(".")
    if Fraction(text) != number:
        raise ValueError("no short decimal")
    return text
