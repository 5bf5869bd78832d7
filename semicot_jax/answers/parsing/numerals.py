"""Finds numbers in plain text, reads them as exact fractions, and writes them in canonical form."""

import re
from fractions import Fraction
from typing import NamedTuple

from semicot_jax.answers.parsing.number_words import (
    NUMBER_IN_WORDS,
    OPENING,
    SCALES,
    value_of_words,
)

# These keep every value within the 4,300 digits that Python converts to and from text.
MAX_NUMERAL_LENGTH = 1000
MAX_EXPONENT = 999


class Numeral(NamedTuple):
    """A number in a text, with its position.

    `value` is None for text that only looks like one number, such as 3/0, 2^10, 4:45, 2π or a date.
    """

    value: Fraction | None
    start: int
    end: int


_MULTIPLIERS = SCALES | {
    "k": 10**3,
    "m": 10**6,
    "lakh": 10**5,
    "crore": 10**7,
    "万": 10**4,
    "亿": 10**8,
}
_INTEGER = r"""(?: (?!0,)\d{1,3}(?:,\d\d)*(?:,\d{3})++(?!\d)
                 | \d{1,3}(?:(?:\ \d{3}){2,}|\ 0\d\d)(?![\d/])
                 | \d++ )"""
_DECIMAL = rf"(?:{_INTEGER}(?:\.\d++|\.(?=‾))?|(?<![\w.])\.\d++)"
_NUMERAL = re.compile(
    rf"""(?=[-.\d]|\b(?=[zotfsenma])(?:{OPENING}|neg|min))  # this rules out most positions quickly
         (?P<minus>(?<![a-z\d)\]%])-[€£¥₹]?|\b(?:negative|minus(?<![\w%]\ minus))\ )?
         (?: (?<![a-z\d_^])(?<!\^[{{(-])(?<!\^[{{(]-)
             (?:(?P<whole>\d++)\ (?:and\ )?(?=\d{{1,3}}/\d))?
             (?P<digits>{_DECIMAL})
             (?:‾(?P<repeating>\d++))?
             (?: (?:e|\ ?[x×*]\ ?10\^[{{(]?)(?P<exponent>[-+]?\d++)[}})]?
               | \ ?/\ ?(?P<denominator>-?{_DECIMAL})
               | :00(?![\d:]) )?
             (?:\ ?(?P<scale>{"|".join(SCALES)}|lakh|crore|[万亿]|(?<!\ )(?-i:[kM]))s?(?![a-z]))?
           | \b(?P<words>{NUMBER_IN_WORDS}) )
         (?P<half>\ and\ a\ half\b)?
         (?P<unreadable>(?:[.,:/]\d++|\ ?(?:\^|\*\*)[{{(]?-?\d++
                          |\ ?(?:π|pi\b|√|sqrt|squared|cubed|to\ the\ power))++)?""",
    re.VERBOSE | re.IGNORECASE,
)
_MONTH = r"""(?:Jan(?:uary?)?|Feb(?:ruary?)?|Mar(?:ch)?|März|Apr(?:il)?|Ma[yi]|Jun[ei]?|Jul[yi]?
    |Aug(?:ust)?|Sep(?:t|tember)?|O[ck]t(?:ober)?|Nov(?:ember)?|De[cz](?:ember)?
    |janvier|février|mars|avril|mai|juin|juillet|août|(?:septem|octo|novem|décem)bre|enero|febrero
    |marzo|abril|mayo|ju[nl]io|agosto|(?:septiem|octu|noviem|diciem)bre
    |(?:январ|феврал|апрел|ма|июн|июл|сентябр|октябр|ноябр|декабр)я|марта|августа)\b"""
_DAY = r"\d\d?(?:st|nd|rd|th|er)?(?!\d|[.,]\d{1,3}\b)"
_NO_NOUN = r"(?!\ (?!(?:is|was|and|at|in|of|or|to|when|which)\b)[a-z])"  # "in May 27 cars"
DATE = re.compile(
    rf"""\b(?: {_MONTH}\.?[ -]{{1,2}}(?:{_DAY},?\ \d{{4}}\b|(?:{_DAY}|\d{{4}}\b){_NO_NOUN})
            | {_DAY}(?:\.?\ {{1,2}}|\ of\ |\ de\ |-){_MONTH}(?:(?:,?\ |\ de\ |-)\d{{4}}\b|-\d\d\b)?
            | \d{{4}}-\d\d-\d\d\b | \d\d?(?P<sign>[-/.])\d\d?(?P=sign)\d{{4}}\b )
        | (?:\d{{4}}[年년]\ ?)?\d\d?[月월]\ ?\d\d?[日号일]""",
    re.VERBOSE,
)
_MAY_HAVE_DATE = re.compile(  # a quick test, by which a month in lower case needs its year
    r"Jan|Feb|Ma|Mä|Apr|Ju|Aug|Sep|Oc|Ok|Nov|De|19\d\d|20\d\d|月|월|я|арта|уста"
)
_GLUED_CURRENCY = re.compile(r"(?:R[sp]\.?|USD?|EUR|GBP|INR|x(?<=\dx))(?=\d)")
_INSIDE_FORMULA = ("√", "√{", "√(", "sqrt(", "±", "± ", "/", "frac{", "}{")


def spaced(text: str) -> str:
    """Puts a space between a number and the letters before it, as in "Rs.500" and "3x4"."""
    return _GLUED_CURRENCY.sub(lambda glued: f"{glued[0]} ", text)


def find_numerals(text: str) -> list[Numeral]:
    """Returns the numbers in a plain text, whether they are written in digits or in words."""
    found = [Numeral(_value(match), *match.span()) for match in _NUMERAL.finditer(text)]
    for date in DATE.finditer(text) if found and _MAY_HAVE_DATE.search(text) else ():
        before = [numeral for numeral in found if numeral.end <= date.start()]
        found = [*before, Numeral(None, *date.span()), *(n for n in found if n.start >= date.end())]
    return found


def sole_number(text: str) -> Fraction | None:
    """Returns the value of a text that is one number and nothing else, and None for other text."""
    match = _NUMERAL.fullmatch(text) if len(text) <= MAX_NUMERAL_LENGTH else None
    return _value(match) if match and match["scale"] not in ("k", "M") else None  # 5k is algebra


def canonical(value: Fraction) -> str:
    """Returns the shortest exact decimal for a value, or `a/b` if there is none."""
    if value.denominator == 1:
        return str(value.numerator)
    places = value.denominator.bit_length()  # enough for any product of twos and fives
    scaled, remainder = divmod(abs(value.numerator) * 10**places, value.denominator)
    if remainder:
        return str(value)
    while scaled % 10 == 0:
        scaled, places = scaled // 10, places - 1
    whole, decimals = divmod(scaled, 10**places)
    return f"{'-' if value < 0 else ''}{whole}.{decimals:0{places}d}"


def _value(match: re.Match[str]) -> Fraction | None:
    if match["unreadable"] or len(match[0]) > MAX_NUMERAL_LENGTH:
        return None
    if match.string.endswith(_INSIDE_FORMULA, 0, match.start()):
        return None
    if match[0].isdecimal():
        return Fraction(int(match[0]))
    value = value_of_words(match["words"]) if match["words"] else _value_of_digits(match)
    if value is None:
        return None
    if match["half"]:
        value += Fraction(1, 2)
    return -value if match["minus"] else value


def _value_of_digits(match: re.Match[str]) -> Fraction | None:
    value = _decimal(match["digits"])
    if repeating := match["repeating"]:
        places = len(match["digits"].partition(".")[2])
        value += Fraction(int(repeating), (10 ** len(repeating) - 1) * 10**places)
    if match["exponent"]:
        if abs(exponent := int(match["exponent"])) > MAX_EXPONENT:
            return None
        value *= Fraction(10) ** exponent
    if match["denominator"]:
        if not (denominator := _decimal(match["denominator"])):
            return None
        value /= denominator
    if match["whole"]:
        value += int(match["whole"])
    if match["scale"]:
        value *= _MULTIPLIERS.get(match["scale"].lower(), 1)
    return value


def _decimal(text: str) -> Fraction:
    whole, _, decimals = text.replace(",", "").replace(" ", "").partition(".")
    return Fraction(int(whole + decimals), 10 ** len(decimals))
