"""Finds the calendar dates in plain text, and writes them in ISO form."""

import datetime
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

Order = Literal["MM/DD", "DD/MM"]

# English, German, French, Spanish, Portuguese, Italian and Russian.
_MONTH_NAMES = (
    "january jan januar janvier enero janeiro gennaio января",
    "february feb februar février febrero fevereiro febbraio февраля",
    "march mar märz mrz mars marzo março марта",
    "april apr avril abril aprile апреля",
    "may mai mayo maio maggio мая",
    "june jun juni juin junio junho giugno июня",
    "july jul juli juillet julio julho luglio июля",
    "august aug août agosto августа",
    "september sep sept septembre septiembre setembro settembre сентября",
    "october oct oktober okt octobre octubre outubro ottobre октября",
    "november nov novembre noviembre novembro ноября",
    "december dec dezember dez décembre diciembre dezembro dicembre декабря",
)
_MONTHS = {name: n for n, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}
_ORDINALS = (
    *("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth"),
    *("tenth", "eleventh", "twelfth", "thirteenth", "fourteenth", "fifteenth", "sixteenth"),
    *("seventeenth", "eighteenth", "nineteenth", "twentieth"),
)
_DAYS = {word: n for n, word in enumerate(_ORDINALS, 1)} | {"thirtieth": 30, "thirty-first": 31}
_DAYS |= {f"twenty-{word}": n for n, word in enumerate(_ORDINALS[:9], 21)}

_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})(?![^\W\d])"
_ORDINAL = "|".join(_DAYS).replace("-", "[ -]")
_DAY = rf"(?:(?P<day>\d\d?)(?:\^?\{{?(?:st|nd|rd|th|er)\}}?)?(?!\d)|(?P<word>{_ORDINAL})\b)"
_YEAR = r"(?P<year>\d{4}|\d{3}(?=\ ?(?:ad|ce)\b|\W*\Z)|(?<=[-/'])\d\d|\d\d(?=\W*\Z))(?!\d|[,.:]\d)"
_THEN_YEAR = rf"(?:(?:\.?,?\ {{0,2}}'?|,?\ (?:of|de|in)\ (?:the\ year\ )?|[-/]){_YEAR})?"
_END = r"(?![\d/]|[-.]\d)"
# Where two forms overlap, the one that starts first wins, and then the one that is listed first.
_FORMS = [
    re.compile(rf"(?<![\w/])(?<!\d[.,:]){form}", re.VERBOSE)
    for form in (
        rf"(?P<year>\d{{4}})(?P<sign>[-/.])(?P<month>\d\d?)(?P=sign)(?P<day>\d\d?){_END}",
        rf"(?P<a>\d\d?)(?P<sign>[-/.])\ ?(?P<b>\d\d?)(?P=sign)\ ?(?P<year>\d{{4}}|\d\d){_END}",
        rf"(?P<year>\d{{4}})[-/\ ]{_MONTH}[-/\ ]{_DAY}",
        rf"{_DAY}(?:\.?\ {{0,2}}|\ (?:day\ )?of\ |\ de\ |[-/]){_MONTH}{_THEN_YEAR}",
        rf"{_MONTH}\.?(?:\ {{0,2}}|\ the\ |[-/]){_DAY}(?![.,:]\d{{1,3}}\b){_THEN_YEAR}",
        rf"{_MONTH}\.?(?:,?\ |\ (?:of|de)\ |[-/])(?P<year>\d{{4}}){_END}",
        rf"(?P<year>\d{{4}})[-/](?P<month>\d\d){_END}",
        rf"(?P<month>\d\d?)/(?P<year>\d{{4}}){_END}",
        rf"--(?P<month>\d\d)-(?P<day>\d\d){_END}",
    )
]
_FORMS += map(
    re.compile,
    (
        r"(?<!\d)(?:(?P<year>\d{4})[年년] ?)?(?P<month>\d\d?)[月월] ?(?P<day>\d\d?)[日号일]",
        r"(?<!\d)(?P<year>\d{4})[年년] ?(?P<month>\d\d?)[月월]",
    ),
)
_BEFORE_CHRIST = re.compile(r",?(?: \d{1,4})? ?b\.?c\.?(?:e\b|\b)")
_FOUR_DIGITS = re.compile(r"(?<!\d)\d{4}(?!\d)")
_NAMED_ORDERS: dict[Order, re.Pattern[str]] = {
    "MM/DD": re.compile(r"\b(?:mm?[-/.]dd?[-/.]yy|month[-/]day[-/]year)"),
    "DD/MM": re.compile(r"\b(?:dd?[-/.]mm?[-/.]yy|day[-/]month[-/]year|tt\.mm\.jj|jj/mm/aa)"),
}
_SHORTENED = re.compile(
    r"""\.(?: (?<=\b(?:Jan|Feb|Mar|Apr|Jun|Jul|Aug|Sep|Oct|Nov|Dec)\.)(?=,?\ \d)
            | (?<=\bSept\.)(?=,?\ \d)
            | (?<=\b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)\.)
              (?=,?\ (?:\d|[JFMASOND][aepuco][nbrylgptvc])) )""",
    re.VERBOSE,
)
_LEAP_YEAR = 2000  # in which every day without a year exists


class Written(NamedTuple):
    """A date as a text has it, with its position.

    Attributes:
        readings: The ISO dates that it may be, by the order that each assumes. An impossible date
            has none, 03/04/2026 has two, and a date whose order is plain has one under None.
        sign: The sign between its numbers, if the year is the last of three.
    """

    readings: dict[Order | None, str]
    sign: str
    start: int
    end: int


def without_short_periods(text: str) -> str:
    """Removes the periods of "Wed. Mar. 11", which end no sentence."""
    return _SHORTENED.sub("", text)


def find_dates(text: str, around: str = "") -> list[Written]:
    """Returns the dates of a plain text in lower case.

    A year with two digits is read only if the text or the one `around` it names a year next to it.
    """
    matches = [match for form in _FORMS for match in form.finditer(text)]
    years = {*map(int, _FOUR_DIGITS.findall(f"{text} {around}"))} if matches else set()
    found: list[Written] = []
    for match in sorted(matches, key=re.Match.start):
        if not found or match.start() >= found[-1].end:
            readings = {} if _BEFORE_CHRIST.match(text, match.end()) else _readings(match, years)
            sign = match["sign"] if "a" in match.re.groupindex else ""
            found.append(Written(readings, sign, *match.span()))
    return found


def named_orders(text: str) -> set[Order]:
    """Returns the orders that a text in lower case names, as "in mm/dd/yyyy" does."""
    return {order for order, name in _NAMED_ORDERS.items() if name.search(text)}


def shown_orders(dates: list[Written], sign: str) -> Iterator[Order]:
    """Yields the order of each date with this sign that can be read in only one, as 25/12/2025."""
    for date in dates:
        if date.sign == sign and len(date.readings) == 1:
            yield from filter(None, date.readings)


def _readings(match: re.Match[str], years: set[int]) -> dict[Order | None, str]:
    parts = match.groupdict()
    year = int(parts["year"]) if parts.get("year") else None
    if year is not None and len(parts["year"]) == 2:
        near = {each + step for each in years for step in (-1, 0, 1) if (each + step) % 100 == year}
        if len(near) != 1:
            return {}
        year = near.pop()
    found: dict[Order | None, str | None]
    if "a" in parts:
        first, second = int(parts["a"]), int(parts["b"])
        found = {"MM/DD": _iso(year, first, second), "DD/MM": _iso(year, second, first)}
        found = {None: found["MM/DD"]} if first == second else found
    else:
        day = int(parts["day"]) if parts.get("day") else None
        day = _DAYS[parts["word"].replace(" ", "-")] if parts.get("word") else day
        found = {None: _iso(year, _MONTHS.get(parts["month"]) or int(parts["month"]), day)}
    return {order: iso for order, iso in found.items() if iso}


def _iso(year: int | None, month: int, day: int | None) -> str | None:
    """Returns 2026-03-11, or 2026-03 without a day, or --03-11 without a year, if it exists."""
    try:
        date = datetime.date(_LEAP_YEAR if year is None else year, month, 1 if day is None else day)
    except ValueError:
        return None
    iso = date.isoformat()
    return f"-{iso[4:]}" if year is None else iso[:7] if day is None else iso
