"""Allows for what the words beside an equation's numbers may mean, without knowing the words."""

import math

from semicot_jax.answers.arithmetic.operands import Side

_NOT_DECIMAL = (7, 12, 24, 52, 60, 365)  # the calendar, the clock, dozens and inches


def conversions(left: Side, right: Side, value: float, stated: float) -> list[float]:
    """Returns the factors that a change of unit may bring in, as in "30 * 4 = 2 hours"."""
    changed = _names(left) ^ _names(right)
    if not (changed and value and stated):
        return []
    orders = math.log10(abs(stated)) - math.log10(abs(value))
    factors = [float(f"1e{round(orders)}")]  # SI prefixes, cents and millions
    if changed - {"¤", "%"}:
        factors += [size**power for size in _NOT_DECIMAL for power in (1, -1)]
        if abs(orders) > 3:  # a slip is rarely that large, but joules and electronvolts differ so
            factors.append(stated / value)
    return factors


def words_may_carry_values(left: Side, right: Side) -> bool:
    """Returns whether a word may be an unknown, or a unit that the step converts.

    That is so if the result drops all the left side's words ("2 atm * 3 = 608 kPa"), or if a side
    adds unlike things ("3 cats + 2 hens = 16 legs", "50 + 10% = 55").
    """
    given = _names(left)
    if given - {"¤", "%"} and given.isdisjoint(_names(right)):
        return True
    return _adds_unlike_things(left) or _adds_unlike_things(right)


def _names(side: Side) -> set[str]:
    """Returns the words of a side, and its currency and percent signs."""
    pairs = zip(*side.tokens, strict=True)
    return {_name(text) for text, kind in pairs if kind in "u%" or text[0] == "¤"}


def _name(token: str) -> str:
    return "¤" if token[0] == "¤" else token.strip("/ ()").removesuffix("s")


def _adds_unlike_things(side: Side) -> bool:
    texts, kinds = side.tokens
    ends = (at + 1 for at, kind in enumerate(kinds) if kind == "n")
    units = {_name(texts[end]) if kinds.startswith(("u", "%"), end) else "" for end in ends}
    return len(units) > 1 and ("+" in side.terms or "-" in side.terms)
