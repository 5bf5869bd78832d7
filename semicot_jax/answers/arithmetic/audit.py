"""The step audit: whether the arithmetic that a chain states is right."""

import re
from fractions import Fraction

from semicot_jax.answers.arithmetic.calculator import Value, evaluate
from semicot_jax.answers.arithmetic.equations import Equation, find_clauses, find_equations
from semicot_jax.answers.arithmetic.fast_path import is_plainly_right
from semicot_jax.answers.arithmetic.interpretations import operands, readings
from semicot_jax.answers.arithmetic.operands import Side
from semicot_jax.answers.arithmetic.units import conversion_factors, measures

APPROXIMATE_WITHIN = Fraction(1, 10)
FLOAT_NOISE = Fraction(1, 10**14)

_REMAINDER = re.compile(r"\s*\d+ +(?:with )?(?:a )?remainder(?: of)? +(\d{1,9})\b(?![./]\d)")
_ROUNDED_DECIMALS = re.compile(r"\.(\d{3,}|33|66|67|17|83)$")
_ROUNDING = re.compile(r"round|approx|nearest|roughly")
_COMPOUND = re.compile(r"\s*\d+ ?[a-z]+ (?:and )?\d")


def arithmetic_ok(text: str) -> bool | None:
    """False if a stated equation is wrong, None if none could be checked, else True.

    >>> arithmetic_ok("2 + 3 = 5 * 2 = 10"), arithmetic_ok("13 - 5 = 10"), arithmetic_ok("x = 4")
    (True, False, None)
    """
    result, cleared = None, []
    for clause in find_clauses(text):
        if is_plainly_right(clause.text):
            cleared.append(clause)
            continue
        for verdict in map(_verdict, find_equations(clause)):
            if verdict is False:
                return False
            result = result or verdict
    # None of these is wrong, so they matter only until one counts as checked.
    equations = (equation for clause in cleared for equation in find_equations(clause))
    return result or any(map(_verdict, equations)) or None


def _verdict(equation: Equation) -> bool | None:
    left, right = equation.left, equation.right
    if left.is_number and right.is_number and (equation.is_first or _has_units(equation)):
        return None  # "1 hour = 60 minutes" defines, and does not compute
    value, stated = evaluate(left.terms), evaluate(right.terms)
    if value is None or stated is None:
        return None
    if remainder := _REMAINDER.match(equation.rest):
        match left.terms:
            case [int(dividend), "/", int(divisor)]:
                return dividend == stated * divisor + int(remainder[1])
    if value == stated:
        return True
    values = readings(left, equation.is_bulleted)
    if _agree(equation, values) or _is_conversion(equation, values):
        return True
    return None if _may_mean_something_else(equation) else False


def _agree(equation: Equation, values: set[Value]) -> bool:
    """Whether some reading of the left side is, up to rounding, some reading of the right."""
    left, right = equation.left, equation.right
    slack = _inherited_error(left) + _inherited_error(right)
    if equation.is_approximate or _ROUNDING.search(equation.rest):
        slack += APPROXIMATE_WITHIN
    step = _last_place(right)
    if step.denominator > 10**9:  # a calculator's output: 0.1 * 7 = 0.7000000000000001
        slack += FLOAT_NOISE
    if right.is_number:
        stated = evaluate(right.terms) or 0
        targets = [(stated, step)]
        if "%" in right.tokens.kinds:
            targets.append((Fraction(stated, 100), Fraction(step, 100)))
    else:
        targets = [(target, 0) for target in readings(right)]
        targets += [(target, step if step < 1 else 0) for target in operands(right)]
    return any(
        (error := _size(value - target)) < place or error <= slack * _size(value)
        for value in values
        for target, place in targets
    )


def _size(value: Value) -> Value:
    return -value if value < 0 else value  # `abs` of a union has no type


def _last_place(side: Side) -> Value:
    """One unit in the last digit of the side's first number: 0.01 for 3.33."""
    number = side.tokens.texts[side.tokens.kinds.index("n")]
    if "/" in number:
        return 0
    decimals = number.partition(".")[2]
    return Fraction(1, 10 ** len(decimals)) if decimals else 1


def _inherited_error(side: Side) -> Value:
    """The relative error of operands that look rounded themselves, as in "0.33 * 300 = 100"."""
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
    """Whether a change of unit explains the result, as in "30 * 4 = 2 hours"."""
    changed = _measures(equation.left) ^ _measures(equation.right)
    if not changed:
        return False
    if "¤" in changed:  # amounts are often worked in thousands
        changed.add("thousand")
    place = _last_place(equation.right)
    targets = readings(equation.right) | operands(equation.right)
    return any(
        value * factor == target or (place < 1 and abs(value * factor - target) < place)
        for factor in conversion_factors(changed)
        for value in values
        for target in targets
    )


def _may_mean_something_else(equation: Equation) -> bool:
    left, right = equation.left, equation.right
    if left.is_number and (equation.is_first or _has_units(equation)):
        return True  # a label: "day 2 = 3 + 4", "5 apples = 5 * 2"
    if _measures(right) and _COMPOUND.match(equation.rest):
        return True  # "75 + 60 = 2 hours 15 minutes"
    if _adds_unlike_things(left):
        # "5 boys + 3 girls = 9" is a slip, but "3 cats + 2 hens = 16 legs" is shorthand.
        value, stated = evaluate(left.terms) or 0, evaluate(right.terms) or 0
        return bool(_measures(left) or _measures(right)) or not value / 2 < stated < value * 3 / 2
    return _adds_unlike_things(right) or _has_named_variable(left)


def _has_named_variable(side: Side) -> bool:
    """As in "0.1 (minutes used) + 1", where a lone bracket may be a factor."""
    return "+" in side.terms and sum(text[0] == "(" != text for text in side.tokens.texts) == 1


def _adds_unlike_things(side: Side) -> bool:
    """As in "2 feet + 6 inches" or "3 cats + 2 hens", whose words may carry values."""
    if "+" not in side.terms and "-" not in side.terms:
        return False
    units = re.finditer("(?<=n)u+", side.tokens.kinds)
    names = [{word.rstrip("s") for word in side.tokens.texts[slice(*at.span())]} for at in units]
    if "¤" in _measures(side):
        names.append({"dollar"})
    return len(_measures(side)) > 1 or (len(names) > 1 and not set.intersection(*names))


def _has_units(equation: Equation) -> bool:
    return any(kind in equation.left.tokens.kinds + equation.right.tokens.kinds for kind in "u%")


def _measures(side: Side) -> set[str]:
    return measures("¤" if text[0] == "¤" else text.strip("/ ()") for text in side.tokens.texts)
