"""Reads a calendar date, as 2026-03-11, or as 2026-03 or --03-11 if it lacks its day or year.

A date such as 03/04/2026 stays as it is written, unless something says which number is the month.
"""

import datetime
import functools
import re

from semicot_jax.answers.parsing.dates import Order, Written, find_dates, named_orders, shown_orders
from semicot_jax.answers.parsing.markup import plain
from semicot_jax.answers.parsing.prose import (
    CLOSING_LENGTH,
    CONCLUDING,
    NEGATION,
    REFUSAL,
    UNUSABLE,
    closing_sentences,
    without_reason,
)
from semicot_jax.records import Question

_WEEKDAY = r"(?:(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?)"
_FILLERS = rf"""(?:[^\w=≈→]|(?:{_WEEKDAY}|on|in|the|a|date|therefore|thus|then|still|exactly
    |most|likely|probably|clearly|indeed|actually|der|am|le|el)\b)*+"""
_OPENING = re.compile(_FILLERS, re.VERBOSE)
# What announces a date as a result. "Ten days after March 1" does not.
_ANNOUNCING = re.compile(
    rf"""(?: \b(?:is|was|be|gives|get|gets|becomes|(?:falls?|fell|lands?|ends?|due)(?=\ on)|us\ to
                 |arrives?\ at|ist|est|es)\b | 's | [=:→是为] )
         {_FILLERS}\Z""",
    re.VERBOSE,
)
_TIME = r"""(?:(?:t|,?\ (?:at\ )?)(?P<time>\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?:\ ?[ap]m)?)
    (?P<zone>\ ?(?:z|utc|gmt|[-+]\d\d:?\d\d))?)?+"""
_GOES_ON = re.compile(
    rf"""{_TIME}(?:[^\w+]*+(?:or|to|through|until|plus|minus|oder|ou|或)(?![a-z])(?!\ be\b)
         | \W*+and\ (?:the\ )?\d | \ ?[-+/~—]\ ?\d | ,\ \d\d?\b(?!\ [a-z]) | ,?\ \d{{3}}
         | [^\w?]*+\? | \W*+(?:if|unless)\b )""",
    re.VERBOSE,
)
_RESTATING = re.compile(rf"\W*+(?:or|i\.e\.|that\ is|which\ is)?{_FILLERS}\Z", re.VERBOSE)
_OFFERING = re.compile(
    rf"(?:[,;/-]|\b(?:or|and|maybe|perhaps|possibly|(?:could|might)(?:\ also)?\ be)){_FILLERS}\Z",
    re.VERBOSE,
)
_WORKING = re.compile(
    r"\W*(?:first|next|then|now|let|given|note|check|we (?:know|start|need)|i (?:know|need))\b"
)
_UNSURE = re.compile(r"\b(?:either|might|could|maybe|perhaps|between|whether)\b")
_BARE = re.compile(rf"{_TIME}(?:\ ?(?:ad|ce|г|года)\b)?{_FILLERS}", re.VERBOSE)
_MIDNIGHT = re.compile(r"[0:.]+|12[0:.]+ ?am")
_COMPACT = re.compile(r"((?:19|20)\d\d)(\d\d)(\d\d)\.?")
_EPOCH = re.compile(r"-?\d{6,8}00000")  # pandas' to_json writes a date as milliseconds since 1970
_MILLISECONDS_OF_A_DAY = 86_400_000
_MAX_WORDS_OF_A_VALUE = 4


def stated(statement: str, question: Question, context: str = "") -> str | None:
    """Returns the date that a statement opens with or arrives at."""
    text = _folded(without_reason(statement))
    if answer := _chosen(text, question, _folded(context)):
        return answer
    is_value = len(text.split()) <= _MAX_WORDS_OF_A_VALUE or any(map(str.isdigit, text))
    return UNUSABLE if is_value or REFUSAL.search(text) else None


def inferred(text: str, question: Question) -> str | None:
    """Returns the date that a reply concludes with, or that it gives alone in its first line."""
    sentences = [*map(_folded, closing_sentences(text))]
    if not sentences or REFUSAL.search(sentences[-1]):
        return None
    context, last = _folded(text[-CLOSING_LENGTH:]), sentences[-1]
    if len(sentences) > 1 and CONCLUDING.match(sentences[-2]) and not find_dates(last):
        is_remark = re.match(r"(?:that|this|it)\b", last) and not NEGATION.search(last)
        last = sentences[-2] if is_remark else last
    answer = None if _WORKING.match(last) else _chosen(without_reason(last), question, context)
    is_bare = _is_bare(last) and not (len(sentences) > 1 and _is_bare(sentences[-2]))
    if answer and not is_bare and not _is_result(last, answer, question):
        answer = None
    first = _folded(text.lstrip()[:200].partition("\n")[0])
    if len(sentences) == 1 or not _is_bare(first):
        return answer
    opening = _chosen(first, question, context)
    if opening in _given(question.text) or _is_bare(last) or NEGATION.search(context):
        return answer if answer == opening or opening in _given(question.text) else None
    return opening if answer in (None, opening) else None


def value(written: str, question: Question) -> str | None:
    """Returns the date of a text that is one date and nothing else, as a gold answer is."""
    if _EPOCH.fullmatch(written):
        days, rest = divmod(int(written), _MILLISECONDS_OF_A_DAY)
        return None if rest else str(datetime.date(1970, 1, 1) + datetime.timedelta(days))
    text = _folded(written)
    return _chosen(text, question, "") if _is_bare(text) else None


def is_ambiguous(answer: str) -> bool:
    """Returns whether a canonical answer was kept as written, because its order is not known."""
    return "/" in answer


def ambiguous_dates(text: str) -> set[str]:
    """Returns the dates of a text that have two readings, as they are kept."""
    return {_as_written(date) for date in find_dates(_folded(text)) if len(date.readings) > 1}


def matches(answer: str, gold: str) -> bool:
    """Returns whether a date is the gold one. If that lacks its day or its year, any will do."""
    return gold in (answer, answer[:7], f"-{answer[4:]}")


def _folded(text: str) -> str:
    text = " ".join(plain(text).lower().split())
    return "-".join(compact.groups()) if (compact := _COMPACT.fullmatch(text)) else text


def _is_bare(text: str) -> bool:
    """Returns whether a text is one date, with at most a weekday and a time that keeps its day."""
    dates = find_dates(text)
    if len(dates) != 1 or not _OPENING.fullmatch(text, 0, dates[0].start):
        return False
    rest = _BARE.fullmatch(text, dates[0].end)
    return bool(rest and (not rest["zone"] or _MIDNIGHT.fullmatch(rest["time"])))


def _is_result(sentence: str, answer: str, question: Question) -> bool:
    """Returns whether a closing sentence presents a date as its result, not as a given fact."""
    dates = find_dates(sentence)
    is_announced = any(_is_announced(sentence, date) for date in dates)
    if CONCLUDING.match(sentence):
        return is_announced
    return is_announced and answer not in _given(question.text)


def _is_announced(text: str, date: Written) -> bool:
    return bool(_ANNOUNCING.search(text, max(0, date.start - 60), date.start))


def _chosen(text: str, question: Question, context: str) -> str | None:
    """Returns the one date that a sentence gives, or None if it hedges, denies or only computes."""
    dates = find_dates(text, f"{question.text} {context}")
    announced = [date for date in dates if _is_announced(text, date)]
    opens = dates and _OPENING.fullmatch(text, 0, dates[0].start)
    if opens and not _GOES_ON.match(text, dates[0].end) and _is_set_off(text, dates[0]):
        date = dates[0]
    elif announced or opens:
        date = announced[-1] if announced else dates[0]
    else:
        return None
    lead = text[: date.start]
    if _UNSURE.search(lead) or NEGATION.search(lead.rpartition(",")[2]):
        return None
    end = date.end
    same = {*date.readings.values()}
    for other in (each for each in dates if each.start >= date.end):
        between, readings = text[end : other.start], {*other.readings.values()}
        if _RESTATING.match(between) and same & readings:  # "March 4, 2026, or 03/04/2026"
            same, end = same & readings, other.end
        elif _OFFERING.search(between) and not NEGATION.search(between):
            return None
    if not same or _GOES_ON.match(text, end):
        return None
    answer = same.pop() if len(same) == 1 else _ordered(date, question, f"{context} {text}")
    return _with_year(answer, context) if answer.startswith("--") else answer


def _is_set_off(text: str, date: Written) -> bool:
    """Returns whether a date that opens a text is not the subject of "March 1 was a Sunday"."""
    return not re.match(r" (?:is|was|would|will|becomes|=|→)(?!\w)", text[date.end :])


def _ordered(date: Written, question: Question, context: str) -> str:
    """Returns the reading of a date such as 03/04/2026 that the question or the reply supports."""
    asked = question.text.lower()
    dates = find_dates(context)
    spelled = {each.readings.get(None) for each in dates} - _given(question.text)
    evidence: tuple[set[Order], ...] = (
        named_orders(asked) | named_orders(context),
        {order for order, iso in date.readings.items() if order and iso in spelled},
        {*shown_orders([*dates, *_dates_of(question.text)], date.sign)},
        {"DD/MM"} if date.sign == "." else set(),
    )
    for place, orders in enumerate(evidence):
        if len(orders) == 1:
            return date.readings[orders.pop()]
        if orders and place:
            break
    return _as_written(date)


def _as_written(date: Written) -> str:
    """Returns a date that has two readings with its numbers in their order, as in 03/04/2026."""
    year, month, day = date.readings["MM/DD"].split("-")
    return f"{month}/{day}/{year}"


def _with_year(answer: str, context: str) -> str:
    """Returns a date without a year in full, if the reply has given it with one year before."""
    known = (date.readings.get(None, "--") for date in find_dates(context))
    full = {iso for iso in known if not iso.startswith("--") and matches(iso, answer)}
    return full.pop() if len(full) == 1 else answer


@functools.lru_cache(maxsize=16)  # the chains of one question arrive together
def _dates_of(question: str) -> list[Written]:
    return find_dates(_folded(question))


def _given(question: str) -> set[str]:
    """Returns every way to read each date of a question."""
    given = {iso for date in _dates_of(question) for iso in date.readings.values()}
    return given | {_as_written(date) for date in _dates_of(question) if len(date.readings) > 1}
