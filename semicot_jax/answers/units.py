"""Reads the unit after a number, and compares quantities with pint."""

import contextlib
import functools
import re
from fractions import Fraction
from typing import Any

from semicot_jax.answers.parsing.numerals import sole_number

# pint alone would take "cats" for centi-atmospheres and "pins" for picoinches, so only these count.
_WORD = r"""(?i:(?:tera|giga|mega|kilo|deci|centi|milli|micro|nano|pico)?
      (?:met(?:er|re)|gram|lit(?:er|re)|second|newton|joule|watt|volt|amp(?:ere)?|ohm|pascal|mole
        |farad|coulomb|tesla|kelvin|calorie|byte|bit)s?
    | (?:kilo|mega|giga)?hertz | feet | foot | inch(?:es)? | century | centuries
    | (?:minute|min|sec|hour|hr|day|week|month|year|yr|decade|mile|yard|acre|hectare|pound|lb
        |ounce|ton|tonne|gallon|quart|pint|cup|teaspoon|tablespoon|radian|dollar|cent|euro)s?
    | (?:degrees?\ |°\ ?)?(?:celsius|fahrenheit) )"""
_SYMBOL = r"""(?: [TGMkcmµμnp]?(?:mol|Hz|Pa|eV|Wh|cal|bps|[mgsLlNJWVΩΩ]) | [kmµμnp][ACFHT] | [kMGT]B
    | (?:°\ ?|degrees?\ )[CF] | mph | kph | kmph | psi | atm | bar | rad | rpm | ft | yd | mi | oz
    | h | [€£¢] | (?i:[ap]\.?m) | (?:in|[ACFHKT])(?=[.,)^/]|\s*\Z) )"""
_FACTOR = rf"""(?:(?:square|sq\.?|cubic)\ )?(?:{_WORD}|{_SYMBOL})(?![^\W\d]|')
    (?:\ ?\^[{{(]?-?\d[}})]?(?!\d)|\ (?:squared|cubed))?"""
_UNIT = re.compile(
    rf"""[\ ~]{{0,4}}(?P<unit>{_FACTOR}
         (?:(?:\ ?[/·×⋅]\ ?|\ (?:per\ |an?\ (?=hour|day|week|month|year|minute))?)
            {_FACTOR}){{0,3}})""",
    re.VERBOSE,
)
_CURRENCIES = {"$": "dollars", "€": "euros", "£": "pounds", "¢": "cents"}
# These rewrite a unit as it was written into the form that pint reads.
_SPELLINGS = {
    r"(?:degrees? |° ?)?celsius|(?:degrees? |° ?)C": "degC",
    r"(?:degrees? |° ?)?fahrenheit|(?:degrees? |° ?)F": "degF",
    r" (?:per|an?) ": "/",
    r"[·×⋅]": "*",
    r"[{}().]": "",
    r"kmph": "kph",
    r"centuries": "century",
}
_PLURAL = re.compile(r"(?<=[a-z]{3})s\b")
_ANY_CASE = re.compile(rf"\b(?:{_WORD}|(?i:[ap]\.?m))\b", re.VERBOSE)


class Quantity(str):
    """An answer that was given with a unit. Its text is the bare answer, such as "5" for 5 kN."""

    unit: str = ""


def with_unit(answer: str, unit: str | None) -> str:
    """Returns the answer as a `Quantity`, or as it is if there is no unit."""
    if not (answer and unit):
        return answer
    quantity = Quantity(answer)
    quantity.unit = _CURRENCIES.get(unit, unit)
    return quantity


def unit_of(answer: str | None) -> str | None:
    """Returns the unit with which an answer was given, if there was one."""
    return answer.unit if isinstance(answer, Quantity) else None


def spelled(answer: str | None) -> str | None:
    """Returns an answer together with its unit, such as "5 kN"."""
    return f"{answer} {answer.unit}" if isinstance(answer, Quantity) else answer


def unit_at(text: str, position: int) -> re.Match[str] | None:
    """Matches the unit that begins at a position of a plain text, in the group `unit`."""
    return _UNIT.match(text, position)


def same_quantity(first: str, second: str) -> bool:
    """Returns whether two numbers are equal. If both have a unit, the units must agree too."""
    units = unit_of(first), unit_of(second)
    if not (units[0] and units[1]) or _PLURAL.sub("", units[0]) == _PLURAL.sub("", units[1]):
        return first == second
    conversion, values = _conversion(units[0], units[1]), (sole_number(first), sole_number(second))
    if conversion is None or values[0] is None or values[1] is None:
        return False
    converted = values[0] * conversion[0] + conversion[1]
    return abs(converted - values[1]) <= max(abs(values[1]), abs(conversion[1])) / 10**12


@functools.lru_cache(maxsize=1024)
def _conversion(unit: str, other_unit: str) -> tuple[Fraction, Fraction] | None:
    """Returns the factor and the offset that convert between units, or None if they conflict."""
    import pint

    units = _parsed(unit), _parsed(other_unit)
    if units[0][0] is None or units[1][0] is None:
        return Fraction(1), Fraction(0)  # a unit that pint lacks is no evidence of a conflict
    # "5 miles a day" and "5 miles" are one answer, so a rate may be compared by its numerator.
    for source, target in ((0, 0), (1, 0), (0, 1)):
        with contextlib.suppress(pint.PintError):
            zero, one = (_registry().convert(x, units[0][source], units[1][target]) for x in (0, 1))
            return Fraction(one) - Fraction(zero), Fraction(zero)
    return None


def _parsed(unit: str) -> tuple[Any, Any]:
    """Returns a unit and its numerator as pint's objects, which are None if pint lacks it."""
    import pint

    unit = _ANY_CASE.sub(lambda word: word[0].lower(), unit)
    for pattern, spelling in _SPELLINGS.items():
        unit = re.sub(pattern, spelling, unit)
    try:
        return _registry().parse_units(unit), _registry().parse_units(unit.partition("/")[0])
    except (pint.PintError, ValueError):
        return None, None


@functools.cache
def _registry() -> Any:
    import pint  # imported late, since it takes half a second and most answers never need it

    registry: Any = pint.UnitRegistry()
    for definition in ("dollar = [dollar]", "cent = dollar / 100", "euro = [euro]"):
        registry.define(definition)
    return registry
