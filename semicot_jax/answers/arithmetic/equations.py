"""Finds the equations that a chain states."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from semicot_jax.answers.arithmetic.operands import Side, closing_side, opening_side
from semicot_jax.answers.parsing.markup import CALCULATOR_NOTE, plain

MAX_CLAUSE_LENGTH = 1000

_LATEX_LINE_END = re.compile(r" ?\\\\(?![a-zA-Z])(?: ?\n)?")
_CONTINUATION = re.compile(
    r"\n(?:(?<=[-=+×/]\n)|(?<=[-=+×/] \n)|(?<=\d \*\n)"
    r"|(?=[ &]{0,40}[=≈][^=]| {0,40}&(?: |\\q?quad){0,9}\+))"
)
_CURRENCY = re.compile(r"[$€£¥₹](?=\.?\d)")
_STAR = re.compile(r"\*(?<!\*\*)(?= ?[\d(¤]| ?[-.]\d)(?:(?<=[\w)%]\*)|(?<=[\w)%] \*))")
_POWER = re.compile(r"\*\*(?<=[\d)]\*\*)(?=[\d(])")
_FACTOR_AFTER_GROUP = re.compile(r"\}(?<!,\})(?=\d|\\[dt]?frac)")  # or its digits would run on
_BULLET = re.compile(r"\s*(?:[-*•>]|\d{1,2}\)) +")
_CLAUSE_END = re.compile(
    r"[.,;:!?—→⇒。=-](?:(?<=[;—→⇒。])|(?<=[=-])>|(?<=[.,])(?![\d.‾])(?<!\.\.)"
    r"|(?<=\S:)(?!\d)|(?<=\D:)(?<! :)|(?<=[^\d)][!?])(?!=))"
)
_EQUALS = re.compile(r"([=≈])")
# These only save time, by ruling out most algebra before it is split into tokens.
_OPENS_WITH_NUMBER = re.compile(r"[-\s(\[{¤.]*+\d")
_CLOSES_WITH_NUMBER = re.compile(r"[\s)\]}]*+(?:[\d%°¢]|[^\W\d_]{2}[^\d+×\\^_{]*+\d)")  # backward


class Equation(NamedTuple):
    """Two expressions that "=" or "≈" joins. "a = b = c" is two equations."""

    left: Side
    sign: str
    right: Side


def find_clauses(text: str) -> Iterator[str]:
    """Yields the parts of sentences that have an equals sign, and first any notes like <<2+2=4>>.

    They are plain text in lower case, with "¤" for a currency sign and "•" for a dash that opens a
    line, which may be a bullet or a minus sign.
    """
    if "<<" in text:
        yield from (note[2:-2].lower() for note in CALCULATOR_NOTE.findall(text))
        text = CALCULATOR_NOTE.sub("", text)
    if "\\\\" in text:
        text = _LATEX_LINE_END.sub("\n", text)
    for line in _CONTINUATION.sub(" ", text).split("\n"):
        if "=" in line or "≈" in line or "\\approx" in line:
            for clause in _CLAUSE_END.split(_plain_line(line)):
                if len(clause) <= MAX_CLAUSE_LENGTH and ("=" in clause or "≈" in clause):
                    yield clause


def _plain_line(line: str) -> str:
    if bullet := _BULLET.match(line):
        line = "• " * ("-" in bullet[0]) + line[bullet.end() :]
    if "$" in line or not line.isascii():
        line = _CURRENCY.sub("¤", line.replace("\\$", "$"))
    if "*" in line:  # a product must be rewritten before `plain` takes its star for emphasis
        line = _STAR.sub("×", _POWER.sub("^", line) if "**" in line else line)
    if "frac" in line:
        line = _FACTOR_AFTER_GROUP.sub("} ", line)
    return plain(line).lower().replace("&", " ")


def find_equations(clause: str) -> Iterator[Equation]:
    """Yields the equations of a clause that have a whole numeric expression on both sides."""
    parts = _EQUALS.split(clause)
    for before, sign, after in zip(parts[:-1:2], parts[1::2], parts[2::2], strict=True):
        if (
            _OPENS_WITH_NUMBER.match(after)
            and _CLOSES_WITH_NUMBER.match(before[::-1])
            and (left := closing_side(before))
            and (right := opening_side(after))
        ):
            yield Equation(left, sign, right)
