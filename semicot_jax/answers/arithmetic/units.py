"""Allows for what the words beside an equation's numbers may mean, without knowing the words."""

import math

from semicot_jax.answers.arithmetic.operands import Side

_NOT_DECIMAL = (7, 12, 24, 52, 60, 365)  # the calendar, the clock, dozens and inches
# Other small factors are too often slips, so they are allowed only beside the units that have them.
_SMALL_FACTORS = {
    **dict.fromkeys(("gallon", "gal", "quart", "pint", "cup"), (2, 4, 8, 16, 32, 128)),
    **dict.fromkeys(("ounce", "oz", "pound", "lb", "tablespoon", "byte", "bit"), (8, 16)),
    **dict.fromkeys(("yard", "yd", "feet", "ft", "teaspoon", "third"), (3, 36)),
    **dict.fromkeys(("pair", "couple", "halve"), (2,)),
    "quarter": (4, 25),
}
# Science converts to these without saying so, by an odd factor, an offset or a logarithm.
_SCIENCE_UNITS = "cal kcal btu hp lbf atm torr mmhg psi rad radian rpm db kelvin celsius fahrenheit"


def conversions(left: Side, right: Side, value: float, stated: float) -> list[float]:
    """Returns the factors that a change of unit may bring in, as in "30 * 4 = 2 hours"."""
    changed = _names(left) ^ _names(right)
    if not (changed and value and stated):
        return []
    orders = math.log10(abs(stated)) - math.log10(abs(value))
    factors = [float(f"1e{round(orders)}")]  # SI prefixes, cents and millions
    if changed - {"¤", "%"}:
        small = (size for name in changed for size in _SMALL_FACTORS.get(name, ()))
        factors += [size**power for size in (*_NOT_DECIMAL, *small) for power in (1, -1)]
        # A slip is rarely a thousandfold, but joules and electronvolts differ by more.
        if abs(orders) > 3 or not changed.isdisjoint(map(_name, _SCIENCE_UNITS.split())):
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
