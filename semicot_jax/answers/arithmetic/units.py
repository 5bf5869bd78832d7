"""Lists the units that a step may convert between without saying so."""

from collections.abc import Iterable
from fractions import Fraction

from semicot_jax.answers.parsing.number_words import SCALES

# Each family gives its units' sizes in the smallest one. A month and a year have several.
_FAMILIES: list[dict[str, int]] = [
    {"second sec": 1, "minute min": 60, "hour hr": 3600, "day": 86400, "week": 604800},
    {"day": 1, "week": 7, "month": 30, "year": 365},
    {"week": 1, "month": 4, "year": 52},
    {"month": 1, "year": 12, "decade": 120, "century centuries": 1200},
    {"inch inches": 1, "foot feet ft": 12, "yard yd": 36, "mile": 63360},
    {"millimeter mm": 1, "centimeter cm": 10, "meter metre": 1000, "kilometer km": 10**6},
    {"milligram mg": 1, "gram": 1000, "kilogram kilo kg": 10**6, "ton tonne": 10**9},
    {"ounce oz": 1, "pound lb": 16, "ton": 32000},
    {"teaspoon tsp": 1, "tablespoon tbsp": 3, "cup": 48},
    {"ounce oz": 1, "cup": 8, "pint": 16, "quart": 32, "gallon": 128},
    {"milliliter ml": 1, "liter litre": 1000},
    {"cent penny pennies pence ¢": 1, "dollar euro ¤": 100},
    {"cent": 1, "nickel": 5, "dime": 10, "quarter": 25},
    {"mb": 1, "gb": 1000, "tb": 10**6},
]
_COUNTS = SCALES | {"dozen": 12, "pair": 2, "half": 2, "halves": 2}


def _factors_by_name() -> dict[str, set[Fraction]]:
    factors = {name: {Fraction(size), Fraction(1, size)} for name, size in _COUNTS.items()}
    for family in _FAMILIES:
        for names, size in family.items():
            ratios = {Fraction(size, other) for other in family.values() if other != size}
            for name in names.split():
                factors.setdefault(name, set()).update(ratios, (1 / ratio for ratio in ratios))
    return factors


_FACTORS = _factors_by_name()


def measures(words: Iterable[str]) -> set[str]:
    """Returns the known units among `words`, without their plural endings."""
    names = (word if word in _FACTORS else word.removesuffix("s") for word in words)
    return {name for name in names if name in _FACTORS}


def conversion_factors(units: set[str]) -> set[Fraction]:
    """Returns every factor that converts a value to or from one of `units`."""
    return {factor for unit in units for factor in _FACTORS[unit]}
