"""Checks whether the arithmetic that a chain states is right, which is the step audit."""

import re
from fractions import Fraction

from semicot_jax.answers.arithmetic.calculator import Value, evaluate
from semicot_jax.answers.arithmetic.equations import Equation, find_clauses, find_equations
from semicot_jax.answers.arithmetic.fast_path import is_plainly_right
from semicot_jax.answers.arithmetic.interpretations import carried_values, possible_values
from semicot_jax.answers.arithmetic.operands import Side
from semicot_jax.answers.arithmetic.units import conversion_factors, measures

APPROXIMATE_WITHIN = Fraction(1, 10)
FLOAT_NOISE = Fraction(1, 10**14)

_REMAINDER = re.compile(r"\s*\d+ +(?:with )?(?:a )?remainder(?: of)? +(\d{1,9})\b(?![./]\d)")
_ROUNDED_DECIMALS = re.compile(r"\.(\d{3,}|33|66|67|17|83)$")
_ROUNDING = re.compile(r"round|approx|nearest|roughly")
_COMPOUND = re.compile(r"\s*\d+ ?[a-z]+ (?:and )?\d")


def arithmetic_ok(text: str, question: str = "") -> bool | None:
    """Returns whether the arithmetic equations in a text are right.

    A false alarm is worse than a miss, so an equation passes if any usual interpretation of it
    holds, such as rounding, a percentage or a change of unit. docs/answers.md lists them.

    Args:
        text: A chain's text. All of it is checked, so pass the `own_part` of a chain that may go on
            to another question.
        question: The question's text, which may say how the chain's numbers are meant.

    Returns:
        False if an equation is wrong, None if none could be checked, and True otherwise.

    Example:
        >>> arithmetic_ok("2 + 3 = 5"), arithmetic_ok("13 - 5 = 10"), arithmetic_ok("x = 4")
        (True, False, None)
    """
    result, skipped = None, []
    for clause in find_clauses(text):
        if is_plainly_right(clause.text):
            skipped.append(clause)
            continue
        for verdict in map(_verdict, find_equations(clause)):
            if verdict is False:
                return False
            result = result or verdict
    # No skipped clause is wrong, so they are parsed only to tell True from None.
    equations = (equation for clause in skipped for equation in find_equations(clause))
    return result or any(map(_verdict, equations)) or None


def _verdict(equation: Equation) -> bool | None:
    """Returns whether one equation holds, or None if it cannot be checked."""
    left, right = equation.left, equation.right
    if left.is_number and right.is_number and (equation.is_first or _has_units(equation)):
        return None  # "1 hour = 60 minutes" is a definition, not a calculation
    value, stated = evaluate(left.terms), evaluate(right.terms)
    if value is None or stated is None:
        return None
    if remainder := _REMAINDER.match(equation.rest):
        match left.terms:
            case [int(dividend), "/", int(divisor)]:
                return dividend == stated * divisor + int(remainder[1])
    if value == stated:
        return True
    values = possible_values(left, equation.is_bulleted)
    if _agree(equation, values) or _is_conversion(equation, values):
        return True
    return None if _may_mean_something_else(equation) else False


def _agree(equation: Equation, values: set[Value]) -> bool:
    """Returns whether one of the left side's `values` is, up to rounding, a value of the right."""
    left, right = equation.left, equation.right
    slack = _inherited_error(left) + _inherited_error(right)
    if equation.is_approximate or _ROUNDING.search(equation.rest):
        slack += APPROXIMATE_WITHIN
    step = _last_place(right)
    if step.denominator > 10**9:  # a float was printed, as in 0.1 * 7 = 0.7000000000000001
        slack += FLOAT_NOISE
    if right.is_number:
        stated = evaluate(right.terms) or 0
        targets = [(stated, step)]
        if "%" in right.tokens.kinds:
            targets.append((Fraction(stated, 100), Fraction(step, 100)))
    else:
        targets = [(target, 0) for target in possible_values(right)]
        targets += [(target, step if step < 1 else 0) for target in carried_values(right)]
    return any(
        (error := _size(value - target)) < place or error <= slack * _size(value)
        for value in values
        for target, place in targets
    )


def _size(value: Value) -> Value:
    return -value if value < 0 else value  # mypy cannot infer the type of `abs` of a union


def _last_place(side: Side) -> Value:
    """Returns one unit in the last digit of the side's first number, such as 0.01 for 3.33."""
    number = side.tokens.texts[side.tokens.kinds.index("n")]
    if "/" in number:
        return 0
    decimals = number.partition(".")[2]
    return Fraction(1, 10 ** len(decimals)) if decimals else 1


def _inherited_error(side: Side) -> Value:
    """Returns the relative error of operands that look rounded, as in "0.33 * 300 = 100"."""
    if side.is_number:
        return 0
    numbers = [term for term in side.terms if not isinstance(term, str)]
    texts = [text for text, kind in zip(*side.tokens, strict=True) if kind == "n"]
    return sum(
        min(Fraction(1, 10 ** len(decimals[1])) / number, APPROXIMATE_WITHIN)
        for number, text in zip(numbers, texts, strict=True)
        if number and (decimals := _ROUNDED_DECIMALS.search(text)) and text[-1] not in "05"
    )


def _is_conversion(equation: Equation, values: set[Value]) -> bool:
    """Returns whether a change of unit explains the result, as in "30 * 4 = 2 hours"."""
    changed = _units(equation.left) ^ _units(equation.right)
    if not changed:
        return False
    if "¤" in changed:  # amounts are often worked in thousands
        changed.add("thousand")
    place = _last_place(equation.right)
    targets = possible_values(equation.right) | carried_values(equation.right)
    return any(
        value * factor == target or (place < 1 and abs(value * factor - target) < place)
        for factor in conversion_factors(changed)
        for value in values
        for target in targets
    )


def _may_mean_something_else(equation: Equation) -> bool:
    """Returns whether an equation that does not hold may not have been meant as a calculation."""
    left, right = equation.left, equation.right
    if left.is_number and (equation.is_first or _has_units(equation)):
        return True  # the left side is a label, as in "day 2 = 3 + 4" or "5 apples = 5 * 2"
    if _units(right) and _COMPOUND.match(equation.rest):
        return True  # the result has two units, as in "75 + 60 = 2 hours 15 minutes"
    if _adds_unlike_things(left):
        # "5 boys + 3 girls = 9" is a slip, but "3 cats + 2 hens = 16 legs" is shorthand.
        value, stated = evaluate(left.terms) or 0, evaluate(right.terms) or 0
        return bool(_units(left) or _units(right)) or not value / 2 < stated < value * 3 / 2
    return _adds_unlike_things(right) or _has_named_variable(left)


def _has_named_variable(side: Side) -> bool:
    """Returns whether one bracket of words may be a factor, as in "0.1 (minutes used) + 1"."""
    return "+" in side.terms and sum(text[0] == "(" != text for text in side.tokens.texts) == 1


def _adds_unlike_things(side: Side) -> bool:
    """Returns whether a sum's words may carry values: "2 feet + 6 inches", "3 cats + 2 hens"."""
    if "+" not in side.terms and "-" not in side.terms:
        return False
    units = re.finditer("(?<=n)u+", side.tokens.kinds)
    names = [{word.rstrip("s") for word in side.tokens.texts[slice(*at.span())]} for at in units]
    if "¤" in _units(side):
        names.append({"dollar"})
    return len(_units(side)) > 1 or (len(names) > 1 and not set.intersection(*names))


def _has_units(equation: Equation) -> bool:
    return any(kind in equation.left.tokens.kinds + equation.right.tokens.kinds for kind in "u%")


def _units(side: Side) -> set[str]:
    """Returns the known units that a side names, with "¤" for any currency sign."""
    return measures("¤" if text[0] == "¤" else text.strip("/ ()") for text in side.tokens.texts)
