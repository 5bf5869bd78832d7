"""Decides whether an equation holds under any usual reading of it."""

import functools
import math
import re
from collections.abc import Callable, Iterator

from semicot_jax.answers.arithmetic.calculator import NEGATE, NOISE, Term, Value, evaluate
from semicot_jax.answers.arithmetic.equations import Equation
from semicot_jax.answers.arithmetic.operands import Side
from semicot_jax.answers.arithmetic.tokens import last_place
from semicot_jax.answers.arithmetic.units import conversions, words_may_carry_values

ROUNDED_WITHIN = 0.01
APPROXIMATE_WITHIN = 0.5
OPENING_TERMS = 8  # how far into a side other readings look, which bounds their number

_NOTATIONS: dict[str, str | Callable[[re.Match[str]], str]] = {
    r"[.,](?=\d{3}\b)": lambda mark: "." if mark[0] == "," else ",",  # 2.400 is 2400
    r"(?<=\d)(?: ?\((\d+/\d+)\)|(?: and |-)(\d+/\d+))": r" \1\2",  # 12(1/4) is 12.25
    r"(?<=\d) (?=\d+/\d)": "×",  # LaTeX's 2\frac{1}{4} is 0.5
    r"(?<![\d.,])[\d.,]++(?:/[\d.,]++| ?[×x] ?10\^-?\d+)": r"(\g<0>)",  # 1/2 / 1/4 is 2
    r"(?<![\d)])\((?=¤\d[\d,.]*\)|\d+,\d{3}[\d,.]*\))": "(-",  # an accountant's (5,000) is a loss
    r"^• ": "-",  # the dash is a sign
}


def other_notations(clause: str) -> list[str]:
    """Returns the clause in each other way in which its writer may have meant its numbers."""
    rewritten = (re.sub(pattern, meaning, clause) for pattern, meaning in _NOTATIONS.items())
    return [text for text in rewritten if text != clause]


def holds(equation: Equation) -> bool | None:
    """Returns True if an equation holds, False if no reading of it can, and otherwise None."""
    left, sign, right = equation
    if _is_number(left) and _is_number(right):
        return None  # "1 hour = 60 minutes" is a definition, not a calculation
    if (value := evaluate(left.terms)) is None or (stated := evaluate(right.terms)) is None:
        return None
    if value[0] == stated[0] or reaches(left, right):
        return True
    if "%" in left.terms + right.terms and any(reaches(left, right, by) for by in (100, 0.01)):
        return True  # as in "20 / 50 * 100 = 40%"
    if _may_be_label(left, right, value[0], stated[0]):
        return None
    if sign == "≈" and math.isclose(value[0], stated[0], rel_tol=APPROXIMATE_WITHIN):
        return None
    factors = conversions(left, right, value[0], stated[0])
    if words_may_carry_values(left, right) or any(reaches(left, right, by) for by in factors):
        return None
    return False


def _may_be_label(left: Side, right: Side, value: float, stated: float) -> bool:
    """Returns whether the left side may name something, and not be a calculation.

    It may be a number ("day 2 = 3 + 4"), a share ("3/4 = 18 students") or a range ("10-99 = 90").
    But "5 - 8 = 3" has dropped a sign, unless it is a span of years.
    """
    if left.tokens.kinds == "n-n":
        return value < 0 < stated and (stated != -value or "years" in right.tokens.texts)
    is_share = left.tokens.kinds == "non" and "/" in left.terms and 0 < value < 1 < stated
    return is_share or _is_number(left)


def reaches(left: Side, right: Side, factor: float = 1) -> bool:
    """Returns whether `left` times `factor` is, up to rounding, a value that `right` states."""
    place = _place(right)
    results = [*_values(right.terms), *([] if _is_number(right) else _carried(right.terms))]
    if factor != 1 and results:  # some factor would let almost any value round to a small result
        place = min(place, abs(results[0][0]) / 20)
    return any(
        _agree((value * factor, error * factor), result, place)
        for value, error in _values(left.terms)
        for result in results
    )


def _agree(value: Value, stated: Value, place: float) -> bool:
    """Returns whether rounding, of the operands or of the result to `place`, explains a gap."""
    gap, size = abs(value[0] - stated[0]), max(abs(value[0]), abs(stated[0]))
    error = max(value[1], stated[1])
    if error or (place and value[0] % 1):
        error = max(error, size * ROUNDED_WITHIN)
    if (error or stated[0] % 100 == 0) and abs(stated[0]) >= 100:
        zeros = len(digits := f"{abs(stated[0]):.0f}") - max(len(digits.rstrip("0")), 2)
        error = max(error, 10.0**zeros / 2 if zeros else 0)  # as in "9.8 * 15 = 150"
    noise = NOISE * (size if stated[0] else 1)
    return gap <= error + noise or gap < place - noise


def _is_number(side: Side) -> bool:
    """Returns whether a side is a single decimal number, which may be in scientific notation."""
    count = side.tokens.kinds.count("n")
    if count == 3:
        terms = [term for term in side.terms if term not in ("(", ")", NEGATE)]
        return terms[1:4] == ["*", (10, 0), "^"]
    return count == 1 and "/" not in _first_number(side)


def _first_number(side: Side) -> str:
    return side.tokens.texts[side.tokens.kinds.index("n")]


def _place(side: Side) -> float:
    """Returns the step to which a result may have been rounded, such as 100 for 1.2 × 10^3."""
    if "/" in side.terms or "/" in _first_number(side):
        return 0
    place = last_place(_first_number(side))
    if not _is_number(side):
        return place
    first = next(term for term in side.terms if not isinstance(term, str))
    step = evaluate([(place, 0) if term is first else term for term in side.terms])
    return abs(step[0]) if step else 0


@functools.lru_cache(maxsize=16)  # a side is compared with many factors and results
def _values(terms: tuple[Term, ...]) -> tuple[Value, ...]:
    """Returns a side's value, also with each slash as a long bar: "10 + 20 / 2" may be 15."""
    slashes = [at for at, term in enumerate(terms) if term == "/"][:OPENING_TERMS]
    barred = (("(", *terms[:at], *")/(", *terms[at + 1 :], ")") for at in slashes)
    return tuple(filter(None, map(evaluate, (terms, *barred))))


def _carried(terms: tuple[Term, ...]) -> Iterator[Value]:
    """Yields the parts that may be the previous result, such as 5 in "2 + 3 = 5 * 2 = 10"."""
    if terms[0] == "(" and terms[-1] == ")":
        return iter(())
    parts = [
        terms[: at + 1]
        for at, term in enumerate(terms[:OPENING_TERMS])
        if not isinstance(term, str) or term == "%"
    ]
    if not isinstance(terms[-1], str) and NEGATE not in terms and terms[-2:-1] != ("^",):
        parts.append(terms[-1:])
    return filter(None, map(evaluate, parts))
