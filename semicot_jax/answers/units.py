"""Reads the unit after a number, and compares quantities with pint."""

import functools
import re
from fractions import Fraction
from typing import Any

from semicot_jax.answers.parsing.markup import plain
from semicot_jax.answers.parsing.numerals import sole_number

# pint alone would take "cats" for centi-atmospheres and "pins" for picoinches, so only these count.
_WORD = r"""(?i:(?:tera|giga|mega|kilo|deci|centi|milli|micro|nano|pico)?
      (?:met(?:er|re)|gram|lit(?:er|re)|second|newton|joule|watt|volt|amp(?:ere)?|ohm|pascal|mole
        |farad|coulomb|tesla|kelvin|byte|bit)s?
    | (?:kilo|mega|giga)?hertz | feet | foot | inch(?:es)? | century | centuries
    | (?:minute|min|sec|hour|hr|day|week|month|year|yr|decade|mile|yard|acre|hectare|pound|lb
        |ounce|ton|tonne|gallon|quart|pint|cup|teaspoon|tablespoon|radian|dollar|cent|euro
        |kilo|kg|km|kilocalorie|gal|tsp|tbsp|knot|kip|torr|angstrom|btu)s?
    | (?:degrees?\ |°\ ?)?(?:celsius|fahrenheit) )"""
_FOREIGN = {
    **dict.fromkeys(("км", "千米", "公里"), "km"),
    **dict.fromkeys(("м", "米"), "m"),
    **dict.fromkeys(("см", "厘米"), "cm"),
    **dict.fromkeys(("кг", "千克", "公斤"), "kg"),
    **dict.fromkeys(("г", "克", "Gramm"), "g"),
    **dict.fromkeys(("Stunden", "heures", "horas", "часов", "часа", "小时", "時間"), "hour"),
    **dict.fromkeys(("Minuten", "minutos", "минут", "分钟"), "minute"),
}
_SYMBOL = rf"""(?: (?:[TGMKkcmnp]|[µμ]\ ?)?
      (?:mol|Hz|Pa|eV|Wh|Ah|bps|Nm|Wb|VA|Bq|Gy|Sv|bar|[Oo]hms?|[mgsLlNJWVΩΩ])
    | d[Llm] | hPa | Å | ksi | lbf
    | (?:[kmnp]|[µμ]\ ?)[ACFHMT] | [kMGT]B | (?:°\ ?|degrees?\ )[CF] | mph | kph | kmph | psi | atm
    | mmHg | rad | rpm | hp | kcal | ft | yd | mi | oz | h | [€£¢] | (?i:[ap]\.?m)
    | (?:in|[AHKMT])(?=[.,)^/]|\s*\Z) | {"|".join(_FOREIGN)} )"""
_FACTOR = rf"""(?:(?:square|sq\.?|cubic)\ )?(?:{_WORD}|{_SYMBOL})(?![^\W\d]|')
    (?:\ ?\^[{{(]?-?\d[}})]?(?!\d)|[23]\b|\ (?:squared|cubed))?"""
_UNIT = re.compile(
    rf"""[\ ~]{{0,4}}(?P<unit>{_FACTOR}
         (?:(?:\ {{0,2}}[/·×⋅]\ {{0,2}}|\ (?:per\ |an?\ (?=hour|day|week|month|year|minute))?)
            {_FACTOR}){{0,3}})""",
    re.VERBOSE,
)
_PERIOD = re.compile(r"(?: (?:per|an?) |/)(?:hour|day|week|month|year)\Z")
_CURRENCIES = {"$": "dollars", "€": "euros", "£": "pounds", "¢": "cents"}
# These rewrite a unit as it was written into the form that pint reads.
_SPELLINGS = {
    r"(?:degrees? |° ?)?celsius|(?:degrees? |° ?)C": "degC",
    r"(?:degrees? |° ?)?fahrenheit|(?:degrees? |° ?)F": "degF",
    r" (?:per|an?) ": "/",
    r"[·×⋅]": "*",
    r"[{}().]": "",
    r"(?<=[a-z])([23])": r"^\1",
    r"(?<=[µμ]) ": "",
    r"\bK(?=\w)": "k",
    r"(?<=\w)Ohm": "ohm",
    r"Nm\b": "N*m",
    r"\b(?:kilos?|kgs)\b": "kg",
    r"\bkms\b": "km",
    r"kmph": "kph",
    r"btu": "Btu",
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


def with_unit_after(answer: str, following: str) -> str:
    r"""Gives a number the unit that follows its box or formula, as in `$\boxed{5}$ hours`."""
    following = following[:60].partition("\n")[0]
    if unit_of(answer) or not following.strip("$.\\)] ") or sole_number(answer) is None:
        return answer
    unit = unit_at(plain(following), 0)
    return with_unit(answer, unit["unit"] if unit else None)


def same_quantity(first: str, second: str) -> bool:
    """Returns whether two numbers are equal. If both have a unit, the units must agree too."""
    units = unit_of(first), unit_of(second)
    if not (units[0] and units[1]) or _is_same_unit(units[0], units[1]):
        return first == second
    conversion, values = _conversion(units[0], units[1]), (sole_number(first), sole_number(second))
    if conversion is None or values[0] is None or values[1] is None:
        return False
    converted = values[0] * conversion[0] + conversion[1]
    return abs(converted - values[1]) <= max(abs(values[1]), abs(conversion[1])) / 10**12


@functools.lru_cache(maxsize=1024)
def _is_same_unit(unit: str, other_unit: str) -> bool:
    """Compares spellings. "5 miles a day" and "5 miles" are one answer, so a period is optional."""
    unit, other_unit = _PLURAL.sub("", unit), _PLURAL.sub("", other_unit)
    return unit in (other_unit, _PERIOD.sub("", other_unit)) or _PERIOD.sub("", unit) == other_unit


@functools.lru_cache(maxsize=1024)
def _conversion(unit: str, other_unit: str) -> tuple[Fraction, Fraction] | None:
    """Returns the factor and the offset that convert between units, or None if they conflict."""
    import pint

    try:
        zero, one = (_registry().convert(x, _parsed(unit), _parsed(other_unit)) for x in (0, 1))
    except pint.DimensionalityError:
        return None
    except (pint.PintError, ValueError):
        return Fraction(1), Fraction(0)  # a unit that pint lacks is no evidence of a conflict
    return Fraction(one) - Fraction(zero), Fraction(zero)


def _parsed(unit: str) -> Any:
    unit = _ANY_CASE.sub(lambda word: word[0].lower(), unit)
    unit = re.sub(r"[^\W\d]+", lambda word: _FOREIGN.get(word[0], word[0]), unit)
    for pattern, spelling in _SPELLINGS.items():
        unit = re.sub(pattern, spelling, unit)
    return _registry().parse_units(unit)


@functools.cache
def _registry() -> Any:
    import pint  # imported late, since it takes half a second and most answers never need it

    registry: Any = pint.UnitRegistry()
    for definition in ("dollar = [dollar]", "cent = dollar / 100", "euro = [euro]"):
        registry.define(definition)
    return registry
